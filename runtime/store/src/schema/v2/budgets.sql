-- What each agent's refusals, denials and duplicates have stored, in slots of five minutes. Each
-- process adds to rows of its own, so that none waits for another.
CREATE TABLE refusal_bytes (
    agent           TEXT NOT NULL,
    slot            INTEGER NOT NULL,
    writer          INTEGER NOT NULL,
    bytes           INTEGER NOT NULL,
    write_denied_at INTEGER NOT NULL,
    PRIMARY KEY (agent, slot, writer)
) STRICT, WITHOUT ROWID;
