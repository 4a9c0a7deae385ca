-- Tells this store from another, whatever URL leads to it.
ALTER TABLE store ADD id UUID NOT NULL DEFAULT gen_random_uuid();

-- A claim now holds for whichever queue the proposal is in.
ALTER TABLE agenda DROP claimed_in;
