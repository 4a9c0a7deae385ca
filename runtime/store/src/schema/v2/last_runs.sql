-- For the digest of each target, the proposal that last began a run on it. Each has 16 bytes.
CREATE TABLE last_runs (target BLOB NOT NULL PRIMARY KEY, proposal_id BLOB NOT NULL) STRICT, WITHOUT ROWID;
