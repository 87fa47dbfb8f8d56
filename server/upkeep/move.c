#include "server/upkeep/commands.h"

#include "common/base/fs.h"
#include "server/auth/identity.h"
#include "server/db/blobs.h"
#include "server/db/copy.h"
#include "server/db/settings.h"
#include "server/store/roster.h"
#include "server/store/state.h"

#include <stdio.h>

/* A blob that could not be read is forgotten, as any reader would have it. */
static bool record_objects(Db *db, void *blobs, GError **error)
{
    json_each (blob, blobs)
        if (!(json_text(blob, "object") ? blobs_set_object(db, blob, json_text(blob, "object"), error)
                                        : blobs_forget(db, blob, error)))
            return false;
    return true;
}

static bool upload_blobs(const Storage *storage, GError **error)
{
    size_t count = 0;
    for (g_autoptr(json_t) last = NULL;;) {
        g_autoptr(json_t) blobs = blobs_after(storage->db, last, error);
        g_autoptr(json_t) unsent = json_array();
        if (!blobs)
            return false;
        if (json_array_size(blobs) == 0)
            break;
        json_each (blob, blobs)
            if (!json_text(blob, "object"))
                json_array_append(unsent, blob);
        if (!bucket_put(storage->bucket, unsent, error) ||
            !db_write_together(storage->db, ANY_DOMAIN, record_objects, unsent, error))
            return false;
        count += json_array_size(unsent);
        json_decref(last);
        last = json_incref(json_array_get(blobs, json_array_size(blobs) - 1));
    }
    printf("copied %zu blobs to %s\n", count, bucket_url(storage->bucket));
    return true;
}

/* The bucket is on record before the first upload, so that a second run cannot mix two of them. */
static bool move_blobs(const Storage *storage, GError **error)
{
    const char *url = bucket_url(storage->bucket);
    g_autofree char *unfinished = g_strconcat(MOVING_TO, url, NULL);
    g_autofree char *known = settings_get(storage->db, SETTING_BLOBS, error);
    if (!known || g_str_equal(known, url))
        return known;
    if (*known && !g_str_equal(known, unfinished))
        return fail(error, FARM_ERROR_INVALID, "this farm's blobs are already %s%s",
                    g_str_has_prefix(known, MOVING_TO) ? "" : "in ", known);
    return settings_set(storage->db, SETTING_BLOBS, unfinished, error) &&
           roster_renew(storage->db, storage->bucket, error) && upload_blobs(storage, error) &&
           settings_set(storage->db, SETTING_BLOBS, url, error);
}

/* The old database stays, under a name that no daemon opens: two farms must not share the blobs. That comes last, and
 * all before it can be done again. */
static bool move_tables(const Places *places, Storage *storage, Db *to, GError **error)
{
    int64_t rows;
    KeyPair owner;
    if (!copy_tables(storage->db, to, &rows, error) || !roster_carry_over(storage->db, to, error) ||
        (g_file_test(places->owner, G_FILE_TEST_EXISTS) && !identity_owner_key(to, places, &owner, error)))
        return false;
    g_clear_pointer(&storage->db, db_free);
    if (rename(places->embedded, places->moved) < 0)
        return fail_errno(error, "cannot rename '%s'", places->embedded);
    printf("copied %" G_GINT64_FORMAT " rows to PostgreSQL; the old database is now %s\n", rows, places->moved);
    return true;
}

static bool check_stopped(Db *db, GError **error)
{
    bool alone;
    return db_claim(db, &alone, error) &&
           (alone || fail(error, FARM_ERROR_CONFLICT, "a daemon serves this database; stop it first"));
}

bool move_farm(const Places *places, GError **error)
{
    if (!places->database && !places->blobs)
        return fail(error, FARM_ERROR_INVALID, "'move' needs --database, --blobs or both");
    bool moves_tables = places->database && g_file_test(places->embedded, G_FILE_TEST_EXISTS);
    Places source = *places;
    source.database = moves_tables ? NULL : places->database;
    source.blobs = NULL;
    g_auto(Storage) storage = {0};
    auto_fd int lock = state_find(&source, false, &storage, error) ? state_lock(places, error) : -1;
    if (lock < 0 || !state_open_store(&source, &storage, error) || !db_prepare(storage.db, error) ||
        !check_stopped(storage.db, error) || !state_check_owner(&source, storage.db, &(bool){0}, error))
        return false;
    g_autoptr(Db) to = moves_tables ? db_open(places->database, error) : NULL;
    CopyStage stage = COPY_WANTED;
    if (moves_tables && (!to || !copy_find_stage(storage.db, to, &stage, error)))
        return false;
    if (!state_open_bucket(places, NULL, &storage, error))
        return false;
    Storage holder = {stage == COPY_IN_USE ? to : storage.db, storage.store, storage.bucket};
    if ((holder.bucket && !move_blobs(&holder, error)) || (to && !move_tables(places, &storage, to, error)))
        return false;
    puts("Start accelfarmd with the same options.");
    return true;
}
