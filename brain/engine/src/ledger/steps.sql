-- The words of a step, for its event `step.called` or `step.ended`, which has their digest. Long ones are a zlib blob.
CREATE TABLE step_texts (
    event INTEGER PRIMARY KEY,
    text  TEXT NOT NULL
);

-- Finds events by any three letters of a step's command or paths. It holds no text, and a rowid is an event's number.
CREATE VIRTUAL TABLE step_index USING fts5(
    words, content = '', contentless_delete = 1, detail = none, tokenize = 'trigram'
);
