SELECT
    brain,
    repo,
    count(*) AS refusals,
    count(DISTINCT mission) AS missions,
    max(time)::DATE AS latest
FROM actions
WHERE kind = 'egress.refused'
GROUP BY brain, repo
ORDER BY refusals DESC, brain, repo
