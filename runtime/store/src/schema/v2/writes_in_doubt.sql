-- For the digest of each target, the proposals that were ever unconfirmed with a write that could still land.
CREATE TABLE writes_in_doubt (
    target      TEXT NOT NULL,
    proposal_id TEXT NOT NULL,
    PRIMARY KEY (target, proposal_id)
) STRICT, WITHOUT ROWID;
