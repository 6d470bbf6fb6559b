SELECT
    model,
    count(*) AS missions,
    sum(checks_run) AS checks,
    sum(checks_failed) AS failed,
    round(100 * sum(checks_failed) / sum(checks_run), 1) AS failed_percent
FROM missions
WHERE checks_run > 0
GROUP BY model
ORDER BY failed_percent DESC, checks DESC, model
