-- A mission that is followed is `active`. One that waits for a person has not `ended`.
-- One whose row is no longer JSON is taken for neither ended nor removed.
SELECT
    id,
    revision,
    CASE WHEN NOT active AND state ->> 'ended' NOT NULL THEN (
        SELECT time FROM events WHERE mission = id AND kind <> 'retention.removed' ORDER BY seq DESC LIMIT 1
    ) END,
    state ->> 'removed',
    CASE WHEN state ->> '$.plan.url' NOT NULL THEN state ->> '$.plan.repo' END
FROM (SELECT id, revision, active, iif(json_valid(state), state, '{}') AS state FROM missions)
