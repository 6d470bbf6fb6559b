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
    id         TEXT PRIMARY KEY,
    -- Whether a brain that starts has work to do on it.
    active     INTEGER NOT NULL,
    state      TEXT NOT NULL,
    -- The hash of the event that last changed the mission.
    revision   TEXT NOT NULL DEFAULT '',
    -- What a listing filters by. A mission's repository has one or two keys.
    status     TEXT AS (iif(json_valid(state), state ->> '$.status', NULL)),
    first_key  TEXT AS (iif(json_valid(state), state ->> '$.plan.repo_keys[0]', NULL)),
    second_key TEXT AS (iif(json_valid(state), state ->> '$.plan.repo_keys[1]', NULL))
);
CREATE INDEX active_missions ON missions (active) WHERE active;
CREATE INDEX missions_by_status ON missions (status);
CREATE INDEX missions_by_first_key ON missions (first_key);
CREATE INDEX missions_by_second_key ON missions (second_key);

-- A mission's tasks and findings, each numbered from 0.
CREATE TABLE parts (
    mission TEXT NOT NULL,
    kind    TEXT NOT NULL,
    number  INTEGER NOT NULL,
    state   TEXT NOT NULL,
    PRIMARY KEY (mission, kind, number)
);

-- Pins, claims, and the latest bulletins of this brain and its peers, each as JSON.
CREATE TABLE documents (
    name     TEXT PRIMARY KEY,
    document TEXT NOT NULL
);

-- Documents and lessons. An entry is vetted while `vetted_sha256` is the digest of its text.
CREATE TABLE knowledge (
    number        INTEGER PRIMARY KEY,
    id            TEXT NOT NULL UNIQUE,
    kind          TEXT NOT NULL,
    -- A repository's key, or empty for all.
    scope         TEXT NOT NULL,
    source        TEXT NOT NULL,
    author        TEXT NOT NULL,
    added         TEXT NOT NULL,
    sha256        TEXT NOT NULL,
    bytes         INTEGER NOT NULL,
    title         TEXT NOT NULL,
    vetted_sha256 TEXT,
    vetted_by     TEXT,
    UNIQUE (scope, sha256)
);
CREATE INDEX knowledge_by_source ON knowledge (source);

-- An entry's text is its passages in order. A rowid is the entry's number times 65536, plus the place.
-- `spaced` repeats, a character to a word, whatever is in a script that is written without spaces.
CREATE VIRTUAL TABLE passages USING fts5(text, spaced, tokenize = 'porter unicode61 remove_diacritics 2');
INSERT INTO passages (passages, rank) VALUES ('secure-delete', 1);

CREATE TABLE readings (
    entry   TEXT NOT NULL,
    mission TEXT NOT NULL,
    UNIQUE (entry, mission)
);

-- `sha256` is the digest of the whole token, and `terms` is JSON: its role, repositories and times.
CREATE TABLE tokens (
    id     TEXT PRIMARY KEY,
    sha256 TEXT NOT NULL,
    terms  TEXT NOT NULL
);

-- What each daily budget has been charged.
CREATE TABLE spending (
    account   TEXT NOT NULL,
    day       TEXT NOT NULL,
    missions  INTEGER NOT NULL,
    tokens    REAL NOT NULL,
    micro_usd REAL NOT NULL,
    PRIMARY KEY (account, day)
);

-- `key` stands for a gate's name, kind and repository. `cursor` is in the kind's own form.
CREATE TABLE gates (
    key    TEXT PRIMARY KEY,
    began  TEXT NOT NULL,
    cursor TEXT
);

-- The inbox. `state` is waiting, held (until its mission stops), served, done or refused.
-- `body` is the trigger as JSON, and is null once it has been dealt with.
CREATE TABLE triggers (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    gate    TEXT NOT NULL,
    id      TEXT NOT NULL,
    thread  TEXT NOT NULL,
    time    TEXT NOT NULL,
    sender  TEXT NOT NULL,
    name    TEXT,
    state   TEXT NOT NULL,
    body    TEXT,
    tries   INTEGER NOT NULL DEFAULT 0,
    mission TEXT,
    peer    TEXT,
    reason  TEXT,
    UNIQUE (gate, id)
);
CREATE INDEX triggers_by_state ON triggers (gate, state);
CREATE INDEX triggers_by_thread ON triggers (gate, thread);
CREATE INDEX triggers_by_mission ON triggers (mission) WHERE mission NOT NULL;

-- The outbox. A post shows its `mission`, or else its `message`, which is null once it has been shown.
-- `id` is the service's, and `shown` is the digest of what the service has.
CREATE TABLE posts (
    number  INTEGER PRIMARY KEY,
    gate    TEXT NOT NULL,
    key     TEXT NOT NULL UNIQUE,
    thread  TEXT NOT NULL,
    time    TEXT NOT NULL,
    mission TEXT,
    message TEXT,
    -- Above zero while there may be something to send. It grows with each cause.
    due     INTEGER NOT NULL DEFAULT 1,
    tried   INTEGER NOT NULL DEFAULT 0,
    id      TEXT,
    shown   TEXT
);
CREATE INDEX due_posts ON posts (gate) WHERE due;
CREATE INDEX posts_by_id ON posts (gate, id);
CREATE INDEX posts_by_mission ON posts (mission) WHERE mission NOT NULL;

-- Whoever moves a mission on, and under whichever brain, its thread comes to hear of it.
CREATE TRIGGER missions_move_posts AFTER UPDATE OF state ON missions WHEN old.status IS NOT new.status
BEGIN
    UPDATE posts SET due = due + 1 WHERE mission = new.id;
END;
