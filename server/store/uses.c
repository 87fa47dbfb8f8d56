#include "server/store/uses.h"

#include "server/db/blobs.h"

#define MAX_UNSAVED 200000
#define LONGEST_WAIT (30 * G_TIME_SPAN_SECOND)
#define USES_PER_TRANSACTION 1000

struct Uses {
    GMutex lock;
    json_t *unsaved;  /* times, by the digest followed by the namespace */
    int64_t taken_at; /* on the monotonic clock */
    GMutex saving;
};

Uses *uses_new(void)
{
    Uses *uses = g_new(Uses, 1);
    uses->unsaved = json_object();
    uses->taken_at = g_get_monotonic_time();
    g_mutex_init(&uses->lock);
    g_mutex_init(&uses->saving);
    return uses;
}

void uses_free(Uses *uses)
{
    json_decref(uses->unsaved);
    g_mutex_clear(&uses->saving);
    g_mutex_clear(&uses->lock);
    g_free(uses);
}

bool uses_note(Uses *uses, const char *namespace, const Digest *digest)
{
    g_autofree char *name = g_strconcat(digest->hex, namespace, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uses->lock);
    return json_object_size(uses->unsaved) < MAX_UNSAVED &&
           json_object_set_new_nocheck(uses->unsaved, name, json_integer(g_get_real_time())) == 0;
}

bool uses_are_due(Uses *uses)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uses->lock);
    return json_object_size(uses->unsaved) > MAX_UNSAVED / 4 || g_get_monotonic_time() > uses->taken_at + LONGEST_WAIT;
}

static json_t *take_unsaved(Uses *uses)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uses->lock);
    json_t *taken = uses->unsaved;
    uses->unsaved = json_object();
    uses->taken_at = g_get_monotonic_time();
    return taken;
}

static bool save_some(Db *db, const json_t *times, Words names, size_t count)
{
    g_autoptr(Transaction) transaction = db_begin(db, NULL);
    for (size_t i = 0; transaction && i < count; i++) {
        Digest digest;
        g_strlcpy(digest.hex, names[i], sizeof digest.hex);
        if (!blobs_touch(db, names[i] + DIGEST_LENGTH, digest.hex, json_int(times, names[i]), NULL))
            return false;
    }
    return transaction && db_commit(transaction, NULL);
}

void uses_save(Uses *uses, Db *db)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uses->saving);
    g_autoptr(json_t) times = take_unsaved(uses);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    json_each_member (name, times)
        g_ptr_array_add(names, (char *)name);
    /* In the order of the table's index, a transaction changes few of its pages. */
    g_ptr_array_sort(names, text_compare);
    for (unsigned at = 0; at < names->len; at += USES_PER_TRANSACTION)
        if (!save_some(db, times, (Words)names->pdata + at, MIN(names->len - at, USES_PER_TRANSACTION)))
            return;
}
