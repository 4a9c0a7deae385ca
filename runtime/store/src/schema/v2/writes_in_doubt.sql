-- For the digest of each target, the proposals that are unconfirmed with a write that can still land.
CREATE TABLE writes_in_doubt (
    target      TEXT NOT NULL,
    proposal_id TEXT NOT NULL,
    PRIMARY KEY (target, proposal_id)
) STRICT, WITHOUT ROWID;
