SELECT
    -- A user's number names a person on one machine only. An older peer's rows have no person.
    coalesce(person, principal) || if(principal LIKE 'unix:%', '@' || brain, '') AS person,
    sum(usd) AS usd,
    sum(usd) FILTER (time::DATE = today()) AS usd_today,
    sum(input_tokens + output_tokens) AS tokens
FROM usage
GROUP BY 1
ORDER BY 2 DESC NULLS LAST, 1
