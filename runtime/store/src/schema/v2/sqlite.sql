-- Writgate 0.1 reads a SQLite store's version only when it starts, so one that still runs would go
-- on writing by the old tables' rules. Each of its steps needs one of these changes, or the table
-- `audit`, which is renamed. Later releases read the version in every transaction, and turn triggers off.
CREATE TRIGGER old_writers_take_no_work BEFORE UPDATE OF node ON agenda
BEGIN SELECT RAISE(ABORT, 'a newer Writgate has migrated the store; upgrade Writgate'); END;
CREATE TRIGGER old_writers_are_not_alive BEFORE INSERT ON heartbeats
BEGIN SELECT RAISE(ABORT, 'a newer Writgate has migrated the store; upgrade Writgate'); END;

-- It has a row while unused space in the file may hold text that Writgate 0.1 did not overwrite.
CREATE TABLE vacuum_due (id INTEGER PRIMARY KEY) STRICT;
INSERT INTO vacuum_due SELECT 1 FROM audit LIMIT 1;
