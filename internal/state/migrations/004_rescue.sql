-- +goose Up

ALTER TABLE nodes ADD COLUMN rescue_key TEXT NOT NULL DEFAULT '';
