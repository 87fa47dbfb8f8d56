/* The schema, as the steps that lead to it. A released step never changes: add one. */
#include "server/db/db.h"

/* The oldest released format, which the first step makes from nothing. */
#define BASELINE 7

static const char *const migrations[] = {
    /* 7 */
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE keys ("
    "  public_key TEXT PRIMARY KEY, namespace TEXT NOT NULL, name TEXT NOT NULL, role TEXT NOT NULL,"
    "  scope TEXT NOT NULL, created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, revoked_at BIGINT NOT NULL,"
    "  kind TEXT NOT NULL DEFAULT 'key');"
    "CREATE UNIQUE INDEX keys_by_name ON keys (namespace, name) WHERE revoked_at = 0;"
    "CREATE TABLE nonces ("
    "  created BIGINT NOT NULL, public_key TEXT NOT NULL, nonce TEXT NOT NULL, PRIMARY KEY (public_key, nonce));"
    "CREATE TABLE sessions ("
    "  id TEXT PRIMARY KEY, kind TEXT NOT NULL, public_key TEXT NOT NULL, expires_at BIGINT NOT NULL);"

    "CREATE TABLE blobs ("
    "  digest TEXT NOT NULL, namespace TEXT NOT NULL, size BIGINT NOT NULL, used_at BIGINT NOT NULL, object TEXT,"
    "  PRIMARY KEY (digest, namespace)) WITHOUT ROWID;"
    "CREATE INDEX blobs_by_use ON blobs (used_at);"
    "CREATE TABLE blob_totals ("
    "  namespace TEXT PRIMARY KEY, blobs BIGINT NOT NULL, bytes BIGINT NOT NULL, footprint BIGINT NOT NULL);"
    "CREATE TABLE dead_objects (object TEXT PRIMARY KEY);"

    "CREATE TABLE workers ("
    "  id TEXT PRIMARY KEY, namespace TEXT NOT NULL, public_key TEXT NOT NULL, name TEXT NOT NULL,"
    "  slots BIGINT NOT NULL, seen_at BIGINT NOT NULL, memory BIGINT NOT NULL DEFAULT 0,"
    "  draining BIGINT NOT NULL DEFAULT 0, profile TEXT NOT NULL DEFAULT '');"
    "CREATE INDEX workers_alike ON workers (namespace, profile, draining);"
    "CREATE TABLE toolchains ("
    "  worker_id TEXT NOT NULL, selector TEXT NOT NULL, fingerprint TEXT NOT NULL, toolchain_json TEXT NOT NULL,"
    "  contents_json TEXT, runs_json TEXT, PRIMARY KEY (worker_id, selector));"

    "CREATE TABLE lanes ("
    "  id TEXT PRIMARY KEY, namespace TEXT NOT NULL, kind TEXT NOT NULL, selector TEXT NOT NULL, wanted TEXT NOT NULL,"
    "  owner TEXT NOT NULL DEFAULT '', need_json TEXT NOT NULL DEFAULT '{}',"
    "  queued BIGINT NOT NULL DEFAULT 0, running BIGINT NOT NULL DEFAULT 0, served_at BIGINT NOT NULL DEFAULT 0,"
    "  held_by TEXT, testable BIGINT NOT NULL DEFAULT 0, slots BIGINT NOT NULL DEFAULT 0,"
    "  lacking_since BIGINT NOT NULL DEFAULT 0);"
    "CREATE INDEX lanes_by_selector ON lanes (namespace, kind, selector);"

    "CREATE TABLE actions ("
    "  id TEXT PRIMARY KEY, namespace TEXT NOT NULL, kind TEXT NOT NULL, selector TEXT NOT NULL,"
    "  request_key TEXT NOT NULL, state TEXT NOT NULL, attempts BIGINT NOT NULL DEFAULT 0,"
    "  worker_id TEXT, worker_name TEXT, fingerprint TEXT, lease TEXT, deadline BIGINT NOT NULL,"
    "  log_start BIGINT NOT NULL DEFAULT 0, log_size BIGINT NOT NULL DEFAULT 0, message TEXT,"
    "  created_at BIGINT NOT NULL, started_at BIGINT, finished_at BIGINT, wanted TEXT NOT NULL DEFAULT '',"
    "  fresh BIGINT NOT NULL DEFAULT 0, watched_at BIGINT NOT NULL DEFAULT 0, parent_id TEXT,"
    "  lane_id TEXT NOT NULL DEFAULT '', owner TEXT NOT NULL DEFAULT '', memory BIGINT NOT NULL DEFAULT 0,"
    "  watched_by TEXT);"
    "CREATE INDEX actions_open ON actions (namespace, request_key) WHERE finished_at IS NULL;"
    "CREATE INDEX actions_by_worker ON actions (worker_id) WHERE state = 'running';"
    "CREATE UNIQUE INDEX actions_by_lease ON actions (lease);"
    "CREATE INDEX units_by_end ON actions (finished_at) WHERE kind = 'unit';"
    "CREATE INDEX actions_with_logs ON actions (finished_at, log_size, id) WHERE log_size > 0;"
    "CREATE INDEX actions_queued ON actions (lane_id, created_at) WHERE state = 'queued';"
    "CREATE INDEX units_by_watcher ON actions (watched_by, lane_id, created_at)"
    "  WHERE state = 'queued' AND watched_by IS NOT NULL;"
    "CREATE INDEX units_by_watch ON actions (watched_at) WHERE finished_at IS NULL AND kind = 'unit';"
    "CREATE TABLE action_bodies (action_id TEXT PRIMARY KEY, request_json TEXT NOT NULL, result_json TEXT);"
    "CREATE TABLE logs ("
    "  action_id TEXT NOT NULL, finish BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (action_id, finish));"

    "CREATE TABLE results ("
    "  namespace TEXT NOT NULL, request_key TEXT NOT NULL, fingerprint TEXT NOT NULL, action_id TEXT NOT NULL,"
    "  PRIMARY KEY (namespace, request_key, fingerprint));"
    "CREATE INDEX results_by_action ON results (action_id);"
    "CREATE TABLE unit_records ("
    "  namespace TEXT NOT NULL, command_key TEXT NOT NULL, record TEXT NOT NULL, blobs_json TEXT NOT NULL,"
    "  lineage TEXT NOT NULL, place TEXT NOT NULL, kept_at BIGINT NOT NULL, worker_name TEXT, key_name TEXT,"
    "  PRIMARY KEY (namespace, command_key, record));"
    "CREATE INDEX unit_records_by_lineage ON unit_records (namespace, lineage, kept_at);"
    "CREATE INDEX unit_records_by_record ON unit_records (record);"

    "CREATE TABLE jobs ("
    "  id TEXT PRIMARY KEY, namespace TEXT NOT NULL, public_key TEXT NOT NULL, key_name TEXT NOT NULL,"
    "  name TEXT NOT NULL, target TEXT NOT NULL, source_json TEXT NOT NULL, action_id TEXT NOT NULL,"
    "  cached BIGINT NOT NULL, state TEXT NOT NULL, message TEXT, patience BIGINT NOT NULL,"
    "  watched_at BIGINT NOT NULL, created_at BIGINT NOT NULL, commit_id TEXT);"
    "CREATE INDEX jobs_open ON jobs (action_id) WHERE state IN ('queued', 'running');"
    "CREATE INDEX jobs_by_action ON jobs (action_id);"
    "CREATE INDEX jobs_by_patience ON jobs ((watched_at + patience))"
    "  WHERE state IN ('queued', 'running') AND patience > 0;"
    "CREATE INDEX jobs_by_age ON jobs (namespace, created_at, id, state, target);"
    "CREATE INDEX jobs_by_key ON jobs (namespace, key_name, created_at, id, state, target);"
    "CREATE INDEX jobs_by_commit ON jobs (commit_id) WHERE commit_id IS NOT NULL;"
    "CREATE INDEX jobs_running ON jobs (namespace, created_at, id) WHERE state = 'running';"

    "CREATE TABLE cache_entries ("
    "  namespace TEXT NOT NULL, tool TEXT NOT NULL, scope TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL,"
    "  size BIGINT NOT NULL, key_name TEXT NOT NULL, created_at BIGINT NOT NULL,"
    "  PRIMARY KEY (namespace, tool, scope, key)) WITHOUT ROWID;"
    "CREATE INDEX archives_by_listing ON cache_entries (digest, namespace, scope, tool) WHERE tool = 'archive';"
    "CREATE TABLE cache_chunks ("
    "  namespace TEXT NOT NULL, scope TEXT NOT NULL, digest TEXT NOT NULL, listing TEXT,"
    "  PRIMARY KEY (namespace, scope, digest)) WITHOUT ROWID;"

    "CREATE TABLE slurm_pools ("
    "  id TEXT PRIMARY KEY, namespace TEXT NOT NULL, target TEXT NOT NULL, partition_name TEXT NOT NULL,"
    "  settings TEXT NOT NULL, most BIGINT NOT NULL, memory BIGINT NOT NULL, tended_at BIGINT NOT NULL,"
    "  failures BIGINT NOT NULL DEFAULT 0, retry_at BIGINT NOT NULL DEFAULT 0, message TEXT,"
    "  offers_json TEXT, offered_at BIGINT NOT NULL DEFAULT 0);"
    "CREATE TABLE slurm_launches ("
    "  name TEXT PRIMARY KEY, pool_id TEXT NOT NULL, public_key TEXT NOT NULL, created_at BIGINT NOT NULL,"
    "  job TEXT, state TEXT NOT NULL, reason TEXT NOT NULL, connected_at BIGINT NOT NULL DEFAULT 0);"

    "CREATE TABLE tallies ("
    "  namespace TEXT NOT NULL, step BIGINT NOT NULL, start BIGINT NOT NULL, name TEXT NOT NULL,"
    "  amount BIGINT NOT NULL, PRIMARY KEY (namespace, step, start, name));"
    "CREATE TABLE spans ("
    "  action_id TEXT NOT NULL, kept_at BIGINT NOT NULL, count BIGINT NOT NULL, units_json TEXT NOT NULL);"
    "CREATE INDEX spans_by_action ON spans (action_id, count);"
    "CREATE INDEX spans_by_age ON spans (kept_at, count);",

    /* 8 */
    "CREATE TABLE blob_claims ("
    "  digest TEXT NOT NULL, namespace TEXT NOT NULL, party TEXT NOT NULL,"
    "  PRIMARY KEY (digest, namespace, party)) WITHOUT ROWID;"
    "INSERT INTO blob_claims SELECT digest, namespace || '/cache', namespace || '/' || scope FROM ("
    "  SELECT digest, namespace, scope FROM cache_entries UNION SELECT digest, namespace, scope FROM cache_chunks)"
    "  AS held WHERE EXISTS (SELECT 1 FROM blobs WHERE digest = held.digest AND namespace = held.namespace || "
    "'/cache');"
    "DROP INDEX blobs_by_use;"
    "ALTER TABLE blobs ADD COLUMN party TEXT NOT NULL DEFAULT '';"
    "UPDATE blobs SET party = CASE WHEN namespace NOT LIKE '%/cache' THEN namespace || '/' ELSE COALESCE("
    "  (SELECT party FROM blob_claims AS claim WHERE claim.digest = blobs.digest AND claim.namespace = blobs.namespace"
    "   ORDER BY claim.party <> REPLACE(claim.namespace, '/cache', '/main') LIMIT 1),"
    "  REPLACE(namespace, '/cache', '/main')) END;"
    "DELETE FROM blob_claims WHERE party ="
    "  (SELECT party FROM blobs WHERE digest = blob_claims.digest AND namespace = blob_claims.namespace);"
    "CREATE INDEX blobs_by_use ON blobs (party, used_at);"
    "DROP TABLE blob_totals;"
    "CREATE TABLE blob_totals ("
    "  party TEXT PRIMARY KEY, blobs BIGINT NOT NULL, bytes BIGINT NOT NULL, footprint BIGINT NOT NULL);"
    "INSERT INTO blob_totals"
    "  SELECT party, COUNT(*), SUM(size), SUM((size / 4096 + 1) * 4096) FROM blobs GROUP BY party;"
    "CREATE TABLE spared_objects (object TEXT PRIMARY KEY);",

    /* 9 */
    "ALTER TABLE actions ADD COLUMN dated BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE actions ADD COLUMN is_pass BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE actions ADD COLUMN lent BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE actions ADD COLUMN expected_memory BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE actions ADD COLUMN due BIGINT NOT NULL DEFAULT 0;"
    "UPDATE actions SET due = created_at WHERE finished_at IS NULL;"
    "DROP INDEX actions_queued;"
    "CREATE INDEX actions_queued ON actions (lane_id, due) WHERE state = 'queued';"
    "CREATE TABLE unit_costs ("
    "  namespace TEXT NOT NULL, target TEXT NOT NULL, lineage TEXT NOT NULL, place TEXT NOT NULL,"
    "  microseconds BIGINT NOT NULL, memory BIGINT NOT NULL, noted_at BIGINT NOT NULL,"
    "  PRIMARY KEY (namespace, target, lineage, place));"
    "CREATE INDEX unit_costs_by_age ON unit_costs (noted_at);"
    "ALTER TABLE slurm_pools ADD COLUMN asked_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE results ADD COLUMN family TEXT;"
    "ALTER TABLE results ADD COLUMN kept_at BIGINT;"
    "CREATE INDEX results_by_family ON results (namespace, family, kept_at);"
    "ALTER TABLE unit_records ADD COLUMN kin TEXT;"
    "CREATE INDEX unit_records_by_kin ON unit_records (namespace, kin, kept_at) WHERE kin IS NOT NULL;"
    "CREATE TABLE environments ("
    "  namespace TEXT NOT NULL, id TEXT NOT NULL, description_json TEXT NOT NULL, size BIGINT NOT NULL,"
    "  used_at BIGINT NOT NULL, PRIMARY KEY (namespace, id));"
    "ALTER TABLE jobs ADD COLUMN cut_json TEXT;"
    "ALTER TABLE jobs ADD COLUMN uncounted BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX jobs_to_count ON jobs (id) WHERE uncounted = 1 AND state NOT IN ('queued', 'running');"
    /* Format 8 counted no hits, and its charts took every other lookup for one. */
    "INSERT INTO tallies SELECT namespace, step, start, 'unit_hits',"
    "  SUM(CASE WHEN name = 'unit_lookups' THEN amount ELSE -amount END) FROM tallies"
    "  WHERE name IN ('unit_lookups', 'unit_misses') GROUP BY namespace, step, start"
    "  HAVING SUM(CASE WHEN name = 'unit_lookups' THEN amount ELSE -amount END) > 0;"
    "ALTER TABLE actions ADD COLUMN lost_time BIGINT NOT NULL DEFAULT 0;",

    /* 10 */
    "CREATE TABLE lane_counts ("
    "  lane_id TEXT NOT NULL, shard BIGINT NOT NULL, queued BIGINT NOT NULL, running BIGINT NOT NULL,"
    "  served_at BIGINT NOT NULL, PRIMARY KEY (lane_id, shard));"
    "INSERT INTO lane_counts SELECT id, 0, queued, running, served_at FROM lanes;"
    "ALTER TABLE lanes DROP COLUMN queued;"
    "ALTER TABLE lanes DROP COLUMN running;"
    "ALTER TABLE lanes DROP COLUMN served_at;",
};

bool db_migrate(Db *db, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin_durable(db, error);
    if (!transaction || !db_script(db, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)", error))
        return false;
    g_autoptr(json_t) latest = db_row(db, error, "SELECT MAX(version) AS version FROM migrations");
    if (!latest)
        return false;
    size_t found = (size_t)json_int(latest, "version"), known = BASELINE + G_N_ELEMENTS(migrations) - 1;
    if (found > known)
        return fail(error, FARM_ERROR_CONFLICT,
                    "a newer accelfarmd wrote this database (format %zu, and this one knows %zu); upgrade accelfarmd",
                    found, known);
    if (found > 0 && found < BASELINE)
        return fail(error, FARM_ERROR_CONFLICT,
                    "an unreleased accelfarmd wrote this database (format %zu, and this one reads %d and later); "
                    "let the first release migrate it, or start a new farm",
                    found, BASELINE);
    for (size_t version = MAX(found + 1, BASELINE); version <= known; version++)
        if (!db_script(db, migrations[version - BASELINE], error) ||
            !db_run(db, error, "INSERT INTO migrations (version) VALUES ($1)", INT(version)))
            return false;
    return db_commit(transaction, error);
}
