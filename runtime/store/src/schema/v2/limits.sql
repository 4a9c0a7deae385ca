-- What each proposal has used of each limit, and when. `expires` is the end of the window that the
-- limit had then: retention keeps the charge at least that long. One that `is_returned` still counts
-- in the totals, until a transaction with its bucket's lock takes it out.
CREATE TABLE limit_charges (
    proposal_id TEXT NOT NULL,
    bucket      TEXT NOT NULL,
    item        TEXT,
    amount      INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    expires     INTEGER NOT NULL,
    is_returned INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (proposal_id, bucket)
) STRICT, WITHOUT ROWID;
CREATE INDEX limit_charges_returned ON limit_charges (bucket) WHERE is_returned = 1;
CREATE INDEX limit_charges_by_item ON limit_charges (bucket, item, at) WHERE item IS NOT NULL;

-- The sum of a bucket's charges in the `span` milliseconds from `start`.
CREATE TABLE limit_totals (
    bucket TEXT NOT NULL,
    span   INTEGER NOT NULL,
    start  INTEGER NOT NULL,
    total  INTEGER NOT NULL,
    PRIMARY KEY (bucket, span, start)
) STRICT, WITHOUT ROWID;

-- Version 1 did not keep the time of a charge. Its grant was spent just after it, and failing that
-- it was made before now, so no charge leaves its window early.
INSERT INTO limit_charges (proposal_id, bucket, item, amount, at, expires)
SELECT proposal_id, bucket, item, amount, at, expires FROM (
    SELECT proposal_id, bucket, item, amount, expires, coalesce(
        (SELECT max(spent_at) FROM grants WHERE id > proposal_id || '/' AND id < proposal_id || '0'),
        :now
    ) AS at FROM charges
) AS dated WHERE at < expires;

INSERT INTO limit_totals (bucket, span, start, total)
SELECT bucket, span, at - at % span, sum(amount) FROM (
    SELECT bucket, at, amount FROM limit_charges WHERE item IS NULL
    UNION ALL
    SELECT bucket, max(at), max(amount) FROM limit_charges WHERE item IS NOT NULL GROUP BY bucket, item
) AS counted, (
    SELECT 1 AS span UNION ALL SELECT 512 UNION ALL SELECT 262144 UNION ALL SELECT 134217728
) AS spans WHERE amount > 0 GROUP BY 1, 2, 3;

DROP TABLE charges;
DROP TABLE tallies;
