"ALTER TABLE jobs ADD COLUMN commit_id TEXT;"
"UPDATE jobs SET commit_id = SUBSTR(source_json, 12, 40) WHERE source_json LIKE '{\"commit\":\"%';"
"DROP INDEX jobs_by_age;"
"CREATE INDEX jobs_by_age ON jobs (namespace, created_at, id, state, target);"
"CREATE INDEX jobs_by_key ON jobs (namespace, key_name, created_at, id, state, target);"
"CREATE INDEX jobs_by_commit ON jobs (commit_id) WHERE commit_id IS NOT NULL;"
"CREATE INDEX jobs_running ON jobs (namespace, created_at, id) WHERE state = 'running';"

"CREATE TABLE sessions ("
"  id TEXT PRIMARY KEY, kind TEXT NOT NULL, public_key TEXT NOT NULL, expires_at BIGINT NOT NULL);"

"CREATE TABLE tallies ("
"  namespace TEXT NOT NULL, step BIGINT NOT NULL, start BIGINT NOT NULL, name TEXT NOT NULL, amount BIGINT NOT NULL,"
"  PRIMARY KEY (namespace, step, start, name));"

"CREATE TABLE spans ("
"  action_id TEXT NOT NULL, kept_at BIGINT NOT NULL, count BIGINT NOT NULL, units_json TEXT NOT NULL);"
"CREATE INDEX spans_by_action ON spans (action_id, count);"
"CREATE INDEX spans_by_age ON spans (kept_at, count);"
