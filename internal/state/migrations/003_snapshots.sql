-- +goose Up

ALTER TABLE versions ADD COLUMN origin TEXT NOT NULL DEFAULT '{}';
ALTER TABLE versions ADD COLUMN access TEXT NOT NULL DEFAULT '{}';
-- A removed version keeps its row, for the deployments' records and so that its number is not used again.
ALTER TABLE versions ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;

ALTER TABLE nodes ADD COLUMN snapshot TEXT NOT NULL DEFAULT 'null';
ALTER TABLE targets ADD COLUMN hardware TEXT NOT NULL DEFAULT 'null';
