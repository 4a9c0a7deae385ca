-- For a step of a batch: the batch's id, and how many steps it has.
ALTER TABLE agenda ADD COLUMN batch TEXT;
ALTER TABLE agenda ADD COLUMN batch_steps INTEGER;
CREATE INDEX agenda_by_batch ON agenda (batch) WHERE batch IS NOT NULL AND queue <> 'remembered';

-- For an undo that is executed: the proposal that it has reversed.
ALTER TABLE proposals ADD COLUMN undid TEXT;
CREATE INDEX proposals_by_undid ON proposals (undid) WHERE undid IS NOT NULL;
