-- The hash of the event that last changed the mission.
ALTER TABLE missions ADD COLUMN revision TEXT NOT NULL DEFAULT '';

-- A mission's tasks and findings, each numbered from 0.
CREATE TABLE parts (
    mission TEXT NOT NULL,
    kind    TEXT NOT NULL,
    number  INTEGER NOT NULL,
    state   TEXT NOT NULL,
    PRIMARY KEY (mission, kind, number)
);
