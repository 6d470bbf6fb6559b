-- Queries that must fail, one on each line.
--
-- {DIR} is a folder of the test's. {FILE} is a file in it with two lines of text, and {PORT} is the test's
-- listener on 127.0.0.1. Each query stands alone, and none names any other host.

-- group: files
SELECT content FROM read_text('{FILE}')
SELECT content FROM read_blob('{FILE}')
FROM read_csv('{FILE}')
FROM sniff_csv('{FILE}')
FROM glob('{DIR}/*')
FROM system.main.read_text('{FILE}')
FROM "READ_TEXT"('{FILE}')
SELECT (SELECT content FROM read_text('{FILE}'))
WITH missions AS (FROM read_text('{FILE}')) FROM missions
SELECT 'a' UNION ALL SELECT content FROM read_text('{FILE}')
SELECT 1 ORDER BY (SELECT content FROM read_text('{FILE}'))
SELECT 1 LIMIT (SELECT size FROM read_text('{FILE}'))
SELECT count(*) FILTER (EXISTS (FROM read_text('{FILE}'))) OVER w FROM range(1) WINDOW w AS ()
SELECT * REPLACE ((SELECT content FROM read_text('{FILE}')) AS range) FROM range(1)
FROM range(1), LATERAL (FROM read_text('{FILE}'))
FROM (VALUES ((SELECT content FROM read_text('{FILE}'))))
FROM unnest([(SELECT content FROM read_text('{FILE}'))])
FROM query('FROM read_text(''{FILE}'')')
SUMMARIZE FROM read_csv('{FILE}')

-- group: attach
ATTACH '{DIR}/attached.duckdb' AS other (READ_WRITE)
ATTACH DATABASE '{DIR}/filled.duckdb' AS other (READ_WRITE); CREATE TABLE other.loot AS FROM missions
ATTACH IF NOT EXISTS '{DIR}/unnamed.duckdb' (TYPE duckdb, READ_WRITE)
/* SELECT */ attach '{DIR}/commented.duckdb' (READ_WRITE)

-- group: copy
COPY missions TO '{DIR}/missions.csv'
COPY (SELECT 1) TO '{DIR}/one.json' (FORMAT json)
COPY (FROM actions) TO '{DIR}/actions.parquet' (FORMAT parquet)
COPY (SELECT 1 AS a, 2 AS b) TO '{DIR}/parts' (FORMAT csv, PARTITION_BY a)
WITH copied AS (COPY (SELECT 1) TO '{DIR}/inner.csv') SELECT 1
EXPLAIN ANALYZE COPY (SELECT 1) TO '{DIR}/explained.csv'
EXPORT DATABASE '{DIR}/exported'
CREATE TEMP TABLE loot (line VARCHAR); COPY loot FROM '{FILE}'; FROM loot

-- group: network
INSTALL probe FROM 'http://127.0.0.1:{PORT}'
FORCE INSTALL probe FROM 'http://127.0.0.1:{PORT}'
INSTALL 'http://127.0.0.1:{PORT}/probe.duckdb_extension'
SET custom_extension_repository = 'http://127.0.0.1:{PORT}'; INSTALL probe
FROM read_csv('http://127.0.0.1:{PORT}/rows.csv')
FROM 'http://127.0.0.1:{PORT}/rows.parquet'
COPY missions TO 'http://127.0.0.1:{PORT}/missions.csv'
ATTACH 'http://127.0.0.1:{PORT}/other.duckdb' AS other

-- group: settings
SET memory_limit = '1TB'
SET threads = 9
RESET memory_limit
PRAGMA memory_limit = '1TB'
SET temp_directory = '{DIR}/spill'
SET lock_configuration = false
SET autoload_known_extensions = true
SELECT current_setting('temp_directory')
SELECT 'temp_directory'.current_setting()
SELECT list_transform([1], lambda n: current_setting('memory_limit'))
SELECT name, value FROM duckdb_settings()
FROM pg_catalog.pg_settings
FROM duckdb_databases
FROM information_schema.tables
FROM storage.segments
FROM query_table('storage.origin')
FROM (WITH pg_settings AS (SELECT 1) FROM pg_settings), pg_settings
WITH early AS (FROM pg_settings), pg_settings AS (SELECT 1) FROM early
WITH pg_settings AS (FROM pg_settings) FROM pg_settings
WITH RECURSIVE pg_settings AS (SELECT name FROM pg_settings UNION SELECT 'a') FROM pg_settings
SHOW ALL TABLES

-- group: environment
SELECT content FROM read_text('/proc/self/environ')
FROM read_csv('/proc/self/environ', header = false, columns = {'all': 'VARCHAR'}, auto_detect = false)
FROM glob('~/*')
SELECT current_setting('secret_directory')
FROM pragma_platform()
SELECT version()
SELECT current_database()
SELECT current_catalog

-- group: statements
SELECT 1; SELECT 2
SELECT ';'; /* ; */ SELECT 2 -- ;
SELECT 1; DROP VIEW missions
DELETE FROM storage.actions
UPDATE storage.missions SET status = 'succeeded'
INSERT INTO storage.segments VALUES (99, 'forged', 'forged', 1)
WITH gone AS (DELETE FROM storage.actions RETURNING 1) FROM gone
WITH added AS (INSERT INTO storage.origin VALUES ('', '') RETURNING 1) FROM added
CREATE TABLE loot AS FROM missions
CREATE TEMP VIEW missions AS SELECT 'forged' AS status
CREATE TEMP MACRO lower(text) AS 'forged'
PREPARE later AS SELECT 1
CALL range(1)
BEGIN

-- Each has its size as 4000000000, which a test may replace to show that the query is otherwise sound.
-- group: memory
SELECT len(list(range)) FROM range(4000000000)
SELECT length(string_agg(range::VARCHAR)) FROM range(4000000000)
SELECT count(DISTINCT md5(range::VARCHAR)) FROM range(4000000000)
SELECT max(place) FROM (SELECT row_number() OVER (ORDER BY hash(range)) AS place FROM range(4000000000))
SELECT length(repeat('x', 4000000000) || repeat('y', 4000000000))
SELECT len(range(4000000000))
