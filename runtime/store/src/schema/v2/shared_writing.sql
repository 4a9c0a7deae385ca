-- Locks these keys until the transaction ends, and gives those that it could not have. It waits in
-- vain for at most one of them, and only briefly, so two callers cannot keep each other waiting.
CREATE FUNCTION take_locks(keys BIGINT[], may_wait BOOLEAN) RETURNS SETOF BIGINT
LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
    wanted BIGINT;
BEGIN
    FOREACH wanted IN ARRAY keys LOOP
        CONTINUE WHEN pg_try_advisory_xact_lock(wanted);
        IF may_wait THEN
            BEGIN
                PERFORM pg_advisory_xact_lock(wanted);
                CONTINUE;
            EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                may_wait := false;
            END;
        END IF;
        RETURN NEXT wanted;
    END LOOP;
END $$;

-- Gives a transaction its place in the order of commits, writes what depends on that, and returns
-- the log's last id. Transactions take turns from here to their commit, which comes in the same
-- message: so the turn lasts for one flush, and no client can keep it.
CREATE FUNCTION end_commit(
    seen_id BIGINT, seen_hash BYTEA,
    entries BIGINT, digest BYTEA, its_key BIGINT, its_events TEXT, its_signatures TEXT, its_text BYTEA,
    touched BIGINT[],
    earliest BIGINT, holders TEXT[], counts BIGINT[], lists BYTEA[]
) RETURNS BIGINT LANGUAGE plpgsql AS $$
DECLARE
    end_id BIGINT;
    end_hash BYTEA;
BEGIN
    -- "WRIV"
    PERFORM pg_advisory_xact_lock(1465010518);
    SELECT last_id, hash INTO end_id, end_hash FROM audit_blocks ORDER BY last_id DESC LIMIT 1;
    IF NOT FOUND THEN
        end_id := seen_id;
        end_hash := seen_hash;
    END IF;
    IF entries > 0 THEN
        INSERT INTO audit_blocks (last_id, first_id, commit_key, events, previous, hash, signatures, packed)
        VALUES (end_id + entries, end_id + 1, its_key, its_events, end_hash,
                sha256(end_hash || digest || int8send(end_id + entries)), its_signatures, its_text);
        end_id := end_id + entries;
    END IF;
    IF cardinality(touched) > 0 THEN
        INSERT INTO touches (slot, audit_id) SELECT unnest((SELECT touched)), end_id
        ON CONFLICT (slot) DO UPDATE SET audit_id = excluded.audit_id;
    END IF;
    FOR nth IN 1..cardinality(holders) LOOP
        INSERT INTO changes (holder, position, proposals)
        SELECT holders[nth], greatest(max(position), earliest) + counts[nth], lists[nth]
        FROM changes WHERE holder = holders[nth];
    END LOOP;
    RETURN end_id;
END $$;

-- They are compressed already. A block stays in its row if that fits a page, which takes less room.
ALTER TABLE audit_blocks SET (toast_tuple_target = 8160);
ALTER TABLE proposals ALTER packed_status SET STORAGE EXTERNAL;
ALTER TABLE audit_blocks ALTER packed SET STORAGE EXTERNAL;
ALTER TABLE proposals ALTER packed SET STORAGE EXTERNAL;
