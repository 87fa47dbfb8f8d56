#include "server/db/lanes.h"

#include "common/project/environment.h"

/* clang-format off */
const Shape need_shape = SHAPE(Need, "an action's need",
    MEMBER(Need, memory, AS_NUMBER),
    MEMBER(Need, is_pass, AS_FLAG),
    MEMBERS(Need, AS_WORDS, test, archs),
    MEMBERS(Need, AS_TEXT, target, toolchain, feature, machine, environment, built_for));

static const Shape lane_shape = SHAPE(Lane, "a lane",
    MEMBERS(Lane, AS_TEXT, id, namespace, kind, selector, wanted, owner, held_by, fingerprint),
    MEMBER(Lane, testable, AS_FLAG),
    MEMBER(Lane, runs, AS_WORDS),
    MEMBERS(Lane, AS_NUMBER, slots, queued, running, served_at, lacking_since),
    MEMBER(Lane, need, AS_STRUCT, .shape = &need_shape));
/* clang-format on */

#define ID_LENGTH 24
/* Each shard adds to a row of its own, so that none waits for another. Only the sums mean anything. */
#define COUNTS                                                                                                         \
    " CAST(SUM(queued) AS BIGINT) AS queued, CAST(SUM(running) AS BIGINT) AS running, MAX(served_at) AS served_at"
#define WITH_COUNTS " LEFT JOIN lane_counts ON lane_id = lanes.id"

char *lanes_open(Db *db, const Lane *lane, GError **error)
{
    g_autoptr(json_t) need = shape_encode(&need_shape, lane->need);
    g_autoptr(json_t) identity =
        json_pack("[sssssO]", lane->namespace, lane->kind, lane->selector, lane->wanted, lane->owner, need);
    g_autofree char *id = g_strndup(json_canonical_digest(identity).hex, ID_LENGTH);
    return db_run(db, error,
                  "INSERT INTO lanes (id, namespace, kind, selector, wanted, owner, need_json, testable, slots)"
                  " SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9 WHERE NOT EXISTS (SELECT 1 FROM lanes WHERE id = $1"
                  " AND ((testable = $8 AND slots = $9 AND lacking_since = 0)"
                  " OR (SELECT SUM(queued) FROM lane_counts WHERE lane_id = $1) > 0))"
                  " ON CONFLICT (id) DO UPDATE SET testable = $8, slots = $9, lacking_since = 0",
                  TEXT(id), TEXT(lane->namespace), TEXT(lane->kind), TEXT(lane->selector), TEXT(lane->wanted),
                  TEXT(lane->owner), JSON(need), INT(lane->testable), INT(lane->slots))
               ? g_steal_pointer(&id)
               : NULL;
}

char *lanes_topic(const char *namespace, const char *kind, const char *selector)
{
    return g_strconcat(TOPIC_FOR_ONE, kind, " ", namespace, " ", selector, NULL);
}

void lanes_announce(Db *db, const char *namespace, const char *kind, const char *selector)
{
    g_autofree char *topic = lanes_topic(namespace, kind, selector);
    db_notify(db, topic);
}

char *lanes_room_topic(const char *worker, const char *kind)
{
    return g_strconcat(TOPIC_FOR_ONE, kind, " ", worker, NULL);
}

void lanes_announce_room(Db *db, const char *worker)
{
    strv_each (kind, WORDS("job", "unit")) {
        g_autofree char *topic = lanes_room_topic(worker, kind);
        db_notify(db, topic);
    }
}

Lane *lanes_get(Db *db, const char *id, GError **error)
{
    return db_one(db, error, &lane_shape,
                  "SELECT lanes.*," COUNTS " FROM lanes" WITH_COUNTS " WHERE id = $1 GROUP BY id", TEXT(id));
}

GPtrArray *lanes_list(Db *db, GError **error)
{
    return db_list(db, error, &lane_shape, "SELECT lanes.*," COUNTS " FROM lanes" WITH_COUNTS " GROUP BY id");
}

GPtrArray *lanes_for_worker(Db *db, const Worker *worker, const char *kind, GError **error)
{
    return db_list(db, error, &lane_shape,
                   "SELECT toolchains.selector, fingerprint, CASE WHEN testable = 1"
                   " OR lanes.selector LIKE '" ENVIRONMENT_SELECTOR "%' THEN runs_json END AS runs_json,"
                   " id, wanted, owner, need_json, held_by, testable, slots," COUNTS " FROM toolchains LEFT JOIN lanes"
                   " ON namespace = $2 AND kind = $3 AND lanes.selector = toolchains.selector" WITH_COUNTS
                   " WHERE worker_id = $1 GROUP BY worker_id, toolchains.selector, id",
                   TEXT(worker->id), TEXT(worker->namespace), TEXT(kind));
}

json_t *lanes_count_open(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "WITH counted AS (SELECT kind, selector, need_json," COUNTS " FROM lanes" WITH_COUNTS
                   " WHERE namespace = $1 GROUP BY id)"
                   " SELECT kind, selector, need_json, 'queued' AS state, queued AS count FROM counted WHERE queued > 0"
                   " UNION ALL SELECT kind, selector, need_json, 'running', running FROM counted WHERE running > 0"
                   " ORDER BY kind, selector, state",
                   TEXT(namespace));
}

static bool count(Db *db, const char *id, int64_t queued, int64_t running, int64_t served_at, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO lane_counts (lane_id, shard, queued, running, served_at) VALUES ($1, $2, $3, $4, $5)"
                  " ON CONFLICT (lane_id, shard) DO UPDATE SET queued = lane_counts.queued + $3,"
                  " running = lane_counts.running + $4,"
                  " served_at = CASE WHEN $5 > 0 THEN $5 ELSE lane_counts.served_at END",
                  TEXT(id), INT(db_shard(db)), INT(queued), INT(running), INT(served_at));
}

bool lanes_count(Db *db, const char *id, int64_t queued, int64_t running, GError **error)
{
    return count(db, id, queued, running, 0, error);
}

/* The slots of a worker that was making room have been passing other work by. */
static void wake_holder(Db *db, const Lane *lane)
{
    if (lane->held_by)
        lanes_announce_room(db, lane->held_by);
}

bool lanes_note_served(Db *db, const Lane *lane, GError **error)
{
    return count(db, lane->id, -1, 1, g_get_real_time(), error) &&
           (!lane->held_by || lanes_hold(db, lane, NULL, error));
}

bool lanes_hold(Db *db, const Lane *lane, const char *worker, GError **error)
{
    wake_holder(db, lane);
    return db_run(db, error, "UPDATE lanes SET held_by = $1 WHERE id = $2", TEXT(worker), TEXT(lane->id));
}

bool lanes_note_offers(Db *db, const char *id, bool testable, int64_t slots, int64_t lacking_since, GError **error)
{
    return db_run(db, error, "UPDATE lanes SET testable = $1, slots = $2, lacking_since = $3 WHERE id = $4",
                  INT(testable), INT(slots), INT(lacking_since), TEXT(id));
}

bool lanes_remove(Db *db, const char *id, GError **error)
{
    return db_run(db, error, "DELETE FROM lanes WHERE id = $1", TEXT(id)) &&
           db_run(db, error, "DELETE FROM lane_counts WHERE lane_id = $1", TEXT(id));
}
