#include "server/slurm/launches.h"

#include "common/net/config.h"
#include "server/db/keys.h"

/* A key is prolonged while its batch job lasts, so this is how long it survives with no daemon. */
#define KEY_LIFE G_TIME_SPAN_HOUR
/* No key that an admin makes has a space in its scope. */
#define KEY_SCOPE "slurm worker"
/* A worker that has just connected has not taken its part of the queue yet. */
#define SETTLING_TIME (5 * G_TIME_SPAN_SECOND)
#define FIRST_PAUSE (5 * G_TIME_SPAN_SECOND)
#define LONGEST_PAUSE (5 * G_TIME_SPAN_MINUTE)

static bool back_off(Db *db, const Pool *pool, const char *message, GError **error)
{
    g_autoptr(Pool) row = pools_get(db, pool->id, error);
    int64_t now = g_get_real_time();
    /* Workers that were submitted together fail together, and that is one failure. */
    if (!row || row->retry_at > now)
        return row;
    int64_t pause = MIN(FIRST_PAUSE << MIN(row->failures, 10), LONGEST_PAUSE);
    g_warning("Slurm's partition '%s': %s; the next try is in %d s", pool->partition, message,
              (int)(pause / G_USEC_PER_SEC));
    return pools_note_failure(db, pool->id, message, now + pause, error);
}

/* `failure` is why it counts against the pool, unless its worker has connected; it may be NULL. */
static bool end_launch(const Launcher *launcher, const char *name, const char *failure, GError **error)
{
    Db *db = launcher->db;
    const Pool *pool = launcher->spec->pool;
    g_autoptr(Key) revoked = keys_revoke(db, pool->namespace, "key", name, error);
    g_autoptr(Transaction) transaction = revoked ? db_begin(db, error) : NULL;
    g_autoptr(Launch) launch = transaction ? launches_remove(db, name, error) : NULL;
    bool failed = failure && launch && launch->name && !launch->connected_at;
    return launch && (!failed || back_off(db, pool, failure, error)) &&
           keys_forget(db, KEY_SCOPE, g_get_real_time() - G_TIME_SPAN_DAY, error) && db_commit(transaction, error);
}

/* Sets `*claimed` to whether one more is wanted and allowed. */
static bool claim(const Launcher *launcher, int64_t wanted, const char *name, const KeyPair *key, bool *claimed,
                  GError **error)
{
    Db *db = launcher->db;
    const Pool *pool = launcher->spec->pool;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(Pool) row = transaction ? pools_get(db, pool->id, error) : NULL;
    g_autoptr(GPtrArray) launches = row ? launches_list(db, pool->id, error) : NULL;
    int64_t coming = 0;
    list_each (Launch, launch, launches)
        coming += !launch->connected_at || launch->connected_at > g_get_real_time() - SETTLING_TIME;
    /* After a failure, one worker has to connect before more are tried. */
    *claimed = launches && coming < (row->failures ? 1 : wanted) && launches->len < pool->limit &&
               row->retry_at <= g_get_real_time();
    return launches && (!*claimed || (launches_add(db, pool->id, name, key->public_key.hex, error) &&
                                      db_commit(transaction, error)));
}

static bool submit(const Launcher *launcher, const char *name, const KeyPair *key, GError **error)
{
    const Identity *identity = launcher->identity;
    const Pool *pool = launcher->spec->pool;
    Key admitted = {
        key->public_key.hex, pool->namespace, name, "worker", KEY_SCOPE, g_get_real_time() + KEY_LIFE, "key"};
    if (!keys_add(launcher->db, &admitted, error))
        return false;
    g_autoptr(json_t) config = config_describe(identity->public_url, key, &identity->key.public_key, identity->tls_pin);
    g_autofree char *text = json_canonical(config);
    g_autoptr(GError) cause = NULL;
    g_autofree char *job = batch_submit(launcher->spec, name, text, launcher->stop, &cause);
    if (!job)
        return end_launch(launcher, name, error_is(cause, FARM_ERROR_CANCELLED) ? NULL : cause->message, error);
    g_message("submitted the worker %s to Slurm's partition '%s' as batch job %s", name, pool->partition, job);
    g_autoptr(Transaction) transaction = db_begin(launcher->db, error);
    return transaction && launches_update(launcher->db, name, job, "PENDING", "", error) &&
           db_commit(transaction, error);
}

bool launches_start(const Launcher *launcher, int64_t wanted, GError **error)
{
    bool claimed = true;
    /* Workers that connect meanwhile are no reason for more. */
    for (int64_t i = 0; i < wanted && claimed && !latch_is_set(launcher->stop); i++) {
        g_autofree char *random = text_random_hex(6);
        g_autofree char *name = g_strconcat("accelfarm-", random, NULL);
        KeyPair key = key_generate();
        if (!claim(launcher, wanted, name, &key, &claimed, error) || (claimed && !submit(launcher, name, &key, error)))
            return false;
    }
    return true;
}

static bool note_end(const Launcher *launcher, const Launch *launch, bool unwanted, GError **error)
{
    const char *name = launch->name;
    /* Another daemon may be running sbatch for it now. */
    if (!launch->job && launch->created_at > g_get_real_time() - 2 * BATCH_SECONDS * G_TIME_SPAN_SECOND)
        return true;
    g_autofree char *last_words = batch_take_log(launcher->spec, name);
    g_autofree char *failure =
        g_strdup_printf("batch job %s ended before its worker connected%s%s", launch->job ? launch->job : name,
                        last_words ? ": " : "", last_words ? last_words : "");
    return end_launch(launcher, name, unwanted && !last_words ? NULL : failure, error);
}

static bool note_progress(const Launcher *launcher, const Launch *launch, const Launch *batch, bool unwanted,
                          GError **error)
{
    Db *db = launcher->db;
    const char *name = launch->name;
    if (unwanted && g_str_equal(batch->state, "PENDING") && !batch_cancel_if_pending(name, launcher->stop, error))
        return false;
    g_autoptr(Transaction) transaction = db_begin(db, error);
    return transaction && launches_update(db, name, batch->job, batch->state, batch->reason, error) &&
           db_commit(transaction, error);
}

bool launches_review(const Launcher *launcher, bool unwanted, GError **error)
{
    Db *db = launcher->db;
    g_autoptr(GPtrArray) launches = launches_list(db, launcher->spec->pool->id, error);
    if (!launches || launches->len == 0)
        return launches;
    /* This comes first, so that builds go on while Slurm's controller is away. */
    list_each (Launch, launch, launches)
        if (!keys_prolong(db, launch->public_key, g_get_real_time() + KEY_LIFE, error))
            return false;
    g_autoptr(GHashTable) batches = batch_list(launches, launcher->stop, error);
    if (!batches)
        return false;
    list_each (Launch, launch, launches) {
        const Launch *batch = g_hash_table_lookup(batches, launch->name);
        if (batch ? !note_progress(launcher, launch, batch, unwanted, error)
                  : !note_end(launcher, launch, unwanted, error))
            return false;
    }
    return true;
}
