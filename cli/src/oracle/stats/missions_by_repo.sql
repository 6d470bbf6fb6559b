SELECT
    brain,
    repo,
    count(*) AS missions,
    count(*) FILTER (status = 'succeeded') AS succeeded,
    count(*) FILTER (status = 'failed') AS failed,
    sum(input_tokens + output_tokens) AS tokens,
    sum(usd) AS usd
FROM missions
GROUP BY brain, repo
ORDER BY count(*) DESC, brain, repo
