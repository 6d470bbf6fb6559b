-- Pins, claims, and the latest bulletins of this brain and its peers, each as JSON.
CREATE TABLE documents (
    name     TEXT PRIMARY KEY,
    document TEXT NOT NULL
);
