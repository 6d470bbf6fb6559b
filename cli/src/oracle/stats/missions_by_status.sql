SELECT status, count(*) AS missions
FROM missions
GROUP BY status
ORDER BY count(*) DESC, status
