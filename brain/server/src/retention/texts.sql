-- Events share a text, so it stays while any of them is newer than ?1, is a receipt's, or belongs to a
-- mission that is not in ?2.
SELECT sha256 FROM texts
EXCEPT
SELECT field.atom FROM events, json_each(events.data) AS field
WHERE instr(data, '_sha256')
    AND (time >= ?1 OR kind = 'receipt.signed' OR (mission NOT NULL AND mission NOT IN (SELECT value FROM json_each(?2))))
