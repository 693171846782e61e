-- +goose Up
-- Times are Unix nanoseconds. Lists and records that no query looks into are JSON.

CREATE TABLE nodes (
    name       TEXT PRIMARY KEY,
    hardware   TEXT NOT NULL,
    adopted    TEXT NOT NULL,
    writable   TEXT NOT NULL,
    quarantine TEXT NOT NULL,
    boot       TEXT NOT NULL,
    deployment INTEGER NOT NULL,
    host_key   TEXT NOT NULL,
    no_kexec   TEXT NOT NULL,
    problem    TEXT NOT NULL,
    drained    TEXT NOT NULL,
    holder     INTEGER NOT NULL,
    cleaning   INTEGER NOT NULL,
    clean_time INTEGER NOT NULL,
    image      TEXT NOT NULL
);

CREATE TABLE images (
    id      INTEGER PRIMARY KEY,
    digest  TEXT NOT NULL,
    owner   TEXT NOT NULL,
    recipe  TEXT NOT NULL,
    created INTEGER NOT NULL
);
CREATE INDEX images_by_recipe ON images (recipe);

CREATE TABLE versions (
    id          INTEGER PRIMARY KEY,
    owner       TEXT NOT NULL,
    name        TEXT NOT NULL,
    number      INTEGER NOT NULL,
    digest      TEXT NOT NULL,
    image       TEXT NOT NULL,
    description TEXT NOT NULL,
    source      TEXT NOT NULL,
    vars        TEXT NOT NULL,
    settings    TEXT NOT NULL,
    shipped     INTEGER NOT NULL,
    author      TEXT NOT NULL,
    created     INTEGER NOT NULL,
    UNIQUE (owner, name, number)
);

CREATE TABLE deployments (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    owner       TEXT NOT NULL,
    holder      INTEGER NOT NULL,
    version     INTEGER NOT NULL REFERENCES versions,
    vars        TEXT NOT NULL,
    settings    TEXT NOT NULL,
    keys        TEXT NOT NULL,
    cluster_key TEXT NOT NULL,
    min_nodes   INTEGER NOT NULL,
    cold        INTEGER NOT NULL,
    skip        INTEGER NOT NULL,
    started     INTEGER NOT NULL,
    finished    INTEGER NOT NULL
);

CREATE TABLE targets (
    deployment INTEGER NOT NULL REFERENCES deployments,
    node       TEXT NOT NULL,
    step       TEXT NOT NULL,
    attempt    INTEGER NOT NULL,
    error      TEXT NOT NULL,
    since      INTEGER NOT NULL,
    spent      TEXT NOT NULL,
    sent       INTEGER NOT NULL,
    PRIMARY KEY (deployment, node)
);

CREATE TABLE events (
    id         INTEGER PRIMARY KEY,
    deployment INTEGER NOT NULL REFERENCES deployments,
    node       TEXT NOT NULL,
    at         INTEGER NOT NULL,
    step       TEXT NOT NULL,
    message    TEXT NOT NULL
);
CREATE INDEX events_by_deployment ON events (deployment, id);

CREATE TABLE reservations (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    owner      TEXT NOT NULL,
    members    TEXT NOT NULL,
    nodes      TEXT NOT NULL,
    starts     INTEGER NOT NULL,
    ends       INTEGER NOT NULL,
    phase      TEXT NOT NULL,
    reason     TEXT NOT NULL,
    created    INTEGER NOT NULL,
    granted    INTEGER NOT NULL,
    revoked    INTEGER NOT NULL,
    scheduler  TEXT NOT NULL,
    job        TEXT NOT NULL,
    restart    INTEGER NOT NULL,
    plan       TEXT NOT NULL,
    deployment INTEGER NOT NULL
);
CREATE INDEX reservations_by_job ON reservations (scheduler, job);

CREATE TABLE tokens (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    owner   TEXT NOT NULL,
    hash    TEXT NOT NULL UNIQUE,
    created INTEGER NOT NULL,
    expires INTEGER NOT NULL
);

CREATE TABLE audit (
    id     INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    actor  TEXT NOT NULL,
    what   TEXT NOT NULL,
    nodes  TEXT NOT NULL,
    detail TEXT NOT NULL
);
