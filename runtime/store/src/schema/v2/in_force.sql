-- What each running process has last said of itself, for the status. Nothing is decided on it.
CREATE TABLE processes (id TEXT NOT NULL PRIMARY KEY, at INTEGER NOT NULL, report TEXT NOT NULL) STRICT;

-- The keys that the audit log knows to have been added.
CREATE TABLE added_keys (hash TEXT NOT NULL PRIMARY KEY) STRICT, WITHOUT ROWID;
