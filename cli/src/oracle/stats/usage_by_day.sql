SELECT
    time::DATE AS day,
    count(*) AS calls,
    sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens,
    sum(usd) AS usd
FROM usage
GROUP BY day
ORDER BY day DESC
LIMIT 14
