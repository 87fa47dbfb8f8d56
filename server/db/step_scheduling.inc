"ALTER TABLE actions ADD COLUMN parent_id TEXT;"
