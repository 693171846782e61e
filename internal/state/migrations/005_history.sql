-- +goose Up
CREATE INDEX targets_by_node ON targets (node, deployment);
