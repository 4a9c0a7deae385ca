-- `subject` tells apart the holders of tokens that share an agent's name, and is empty for a key.
-- `changed` is the position of the proposal's last change among those of its holder.
ALTER TABLE proposals ADD COLUMN subject TEXT NOT NULL DEFAULT '';
ALTER TABLE proposals ADD COLUMN changed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX proposals_by_holder ON proposals (agent, subject, state, id);
CREATE INDEX proposals_by_change ON proposals (agent, subject, changed);
