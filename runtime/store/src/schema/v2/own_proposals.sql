-- `subject` tells apart the holders of tokens that share an agent's name, and is empty for a key.
ALTER TABLE proposals ADD COLUMN subject TEXT NOT NULL DEFAULT '';
CREATE INDEX proposals_by_holder ON proposals (agent, subject, state, id);

-- For the digest of each holder, the proposals that one commit has changed: 16 bytes of id and two of
-- a mark each. The last of them has the row's position, and the others those before it.
CREATE TABLE changes (
    holder    TEXT NOT NULL,
    position  INTEGER NOT NULL,
    proposals BLOB NOT NULL,
    PRIMARY KEY (holder, position)
) STRICT;
