SELECT
    model,
    count(*) AS calls,
    sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens,
    sum(usd) AS usd
FROM usage
GROUP BY model
ORDER BY sum(usage.usd) DESC NULLS LAST, sum(usage.input_tokens) DESC, model
