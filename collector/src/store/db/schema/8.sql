-- The value of `totals.edits` with which each device's runs were last corrected or removed.
CREATE TABLE edited (device TEXT PRIMARY KEY, edit BIGINT NOT NULL);
CREATE INDEX edited_in_order ON edited (edit);

-- An index cannot hold the longest values. SQLite finds a fact of every set as quickly without one.
POSTGRES_ONLY CREATE INDEX short_facts ON facts (name) INCLUDE (fact_set, value) WHERE length(value) <= 2000;
