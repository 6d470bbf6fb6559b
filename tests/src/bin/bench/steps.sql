-- Copies the one mission of a ledger, and gives each copy steps with commands of their own. The chain is not kept whole.
BEGIN;
CREATE TEMP TABLE numbers AS
WITH RECURSIVE counted (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counted WHERE n + 1 < :steps)
SELECT n, printf('%012x', n / :each) AS id, 1000 + 2 * n AS seq, CASE n % 4
    WHEN 0 THEN printf('cargo test -p crate%d case_%d -- --nocapture', n % 37, n + 1)
    WHEN 1 THEN printf('sed -n %d,%dp src/part%d.rs', n % 900, n % 900 + 80, (n / 4) % 1250)
    WHEN 2 THEN printf('rg -n "fn handle_%x" src | head -40', n * 7919)
    ELSE printf('git diff --stat HEAD~%d && npm run lint -- --fix packages/app%d', n % 9, n % 300)
END AS command FROM counted;
CREATE TEMP TABLE first AS SELECT * FROM events WHERE kind IN ('step.called', 'step.ended') AND data ->> 'step' = 1;

INSERT INTO parts SELECT id, kind, number, state FROM numbers, parts WHERE n % :each = 0;
INSERT INTO missions (id, active, state)
SELECT numbers.id, 0, json_set(state, '$.id', numbers.id) FROM numbers, missions WHERE n % :each = 0;
INSERT INTO events
SELECT numbers.seq + (kind = 'step.ended'), time, principal, id, kind, json_set(data, '$.step', n % :each + 1), prev, hash
FROM numbers CROSS JOIN first;
INSERT INTO step_texts
SELECT seq + half, iif(half, json_object('result', printf('%.*c', 400, 'x')), json_object('tool', 'Bash', 'input', json_object('command', command)))
FROM numbers CROSS JOIN (SELECT 0 AS half UNION ALL SELECT 1);
INSERT INTO step_index (rowid, words) SELECT seq, lower(command) FROM numbers;
COMMIT;
PRAGMA wal_checkpoint(TRUNCATE);
