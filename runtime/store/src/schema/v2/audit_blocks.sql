-- Under its old name, an export of Writgate 0.1 that still follows the log would take it to have ended.
ALTER TABLE audit RENAME TO audit_singles;

-- The audit log from this version on: a row for the entries of one commit. `events` names those
-- that the entries have, so that a reader can pass the row over.
CREATE TABLE audit_blocks (
    last_id    INTEGER PRIMARY KEY,
    first_id   INTEGER NOT NULL,
    -- What proposals know the commit by, where its ids were given only as it ended.
    commit_key INTEGER,
    events     TEXT NOT NULL,
    previous   BLOB NOT NULL,
    hash       BLOB NOT NULL,
    signatures TEXT NOT NULL,
    packed     BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX audit_blocks_by_commit ON audit_blocks (commit_key) WHERE commit_key IS NOT NULL;
CREATE INDEX audit_blocks_with_erasures ON audit_blocks (last_id) WHERE events LIKE '%erased%';
CREATE INDEX audit_blocks_with_late_ends ON audit_blocks (last_id) WHERE events LIKE '%ended-late%';

-- Where `packed` is set, it holds `intent` and `docket`, and those are empty. `packed_status` does
-- the same for `status`. `commit_key` is that of the proposal's latest entry.
ALTER TABLE proposals ADD COLUMN commit_key INTEGER;
ALTER TABLE proposals ADD COLUMN packed BLOB;
ALTER TABLE proposals ADD COLUMN packed_status BLOB;
