CREATE SCHEMA storage;

-- One row: the SQL that made this database, and the catalog that came of it.
CREATE TABLE storage.origin (definition VARCHAR NOT NULL, catalog VARCHAR NOT NULL);

-- The segments that are loaded. Ids rise as rows are added, so a segment's rows are found without a scan.
CREATE TABLE storage.segments (
    id BIGINT NOT NULL,
    brain VARCHAR NOT NULL,
    file VARCHAR NOT NULL,
    last UBIGINT NOT NULL
);

-- The clock, as a TIMESTAMP in UTC like the columns. DuckDB's own gives a TIMESTAMPTZ, which makes a
-- comparison convert every row, and which has no arithmetic in a build without ICU.
CREATE MACRO now() AS make_timestamp(epoch_us(system.main.get_current_timestamp()));
CREATE MACRO get_current_timestamp() AS now();
CREATE MACRO transaction_timestamp() AS now();
CREATE MACRO current_localtimestamp() AS now();
CREATE MACRO "current_date"() AS now()::DATE;
CREATE MACRO today() AS now()::DATE;
CREATE MACRO get_current_time() AS now()::TIME;
CREATE MACRO current_localtime() AS now()::TIME;
