-- Each event's hash covers its other columns, and `prev` is the hash of the event before.
CREATE TABLE events (
    seq       INTEGER PRIMARY KEY,
    time      TEXT NOT NULL,
    principal TEXT NOT NULL,
    mission   TEXT,
    kind      TEXT NOT NULL,
    data      TEXT NOT NULL,
    prev      TEXT NOT NULL,
    hash      TEXT NOT NULL
);
CREATE INDEX events_by_mission ON events (mission);

-- The signed head, written with the events that it covers.
CREATE TABLE checkpoint (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    head TEXT NOT NULL
);

-- Free text that events name by digest. Deleting a row leaves the chain whole.
CREATE TABLE texts (
    sha256 TEXT PRIMARY KEY,
    text   TEXT NOT NULL
);

CREATE TABLE missions (
    id     TEXT PRIMARY KEY,
    -- Whether a brain that starts has work to do on it.
    active INTEGER NOT NULL,
    state  TEXT NOT NULL
);
CREATE INDEX active_missions ON missions (active) WHERE active;
