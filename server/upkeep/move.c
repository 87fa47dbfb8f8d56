#include "server/upkeep/move.h"

#include "common/base/fs.h"
#include "server/auth/identity.h"
#include "server/db/blobs.h"
#include "server/db/copy.h"
#include "server/db/settings.h"
#include "server/store/folder_owner.h"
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

static bool upload_blobs(const Farm *farm, GError **error)
{
    size_t count = 0;
    for (g_autoptr(json_t) last = NULL;;) {
        g_autoptr(json_t) blobs = blobs_after(farm->db, last, error);
        g_autoptr(json_t) unsent = json_array();
        if (!blobs)
            return false;
        if (json_array_size(blobs) == 0)
            break;
        json_each (blob, blobs)
            if (!json_text(blob, "object"))
                json_array_append(unsent, blob);
        if (!bucket_put(farm->bucket, unsent, error) || !db_write_together(farm->db, record_objects, unsent, error))
            return false;
        count += json_array_size(unsent);
        json_decref(last);
        last = json_incref(json_array_get(blobs, json_array_size(blobs) - 1));
    }
    printf("copied %zu blobs to %s\n", count, bucket_url(farm->bucket));
    return true;
}

/* The bucket is on record before the first upload, so that a second run cannot mix two of them. */
static bool move_blobs(const Farm *farm, GError **error)
{
    const char *url = bucket_url(farm->bucket);
    g_autofree char *unfinished = g_strconcat(MOVING_TO, url, NULL);
    g_autofree char *known = settings_get(farm->db, SETTING_BLOBS, error);
    if (!known || g_str_equal(known, url))
        return known;
    if (*known && !g_str_equal(known, unfinished))
        return fail(error, FARM_ERROR_INVALID, "this farm's blobs are already %s%s",
                    g_str_has_prefix(known, MOVING_TO) ? "" : "in ", known);
    return settings_set(farm->db, SETTING_BLOBS, unfinished, error) && roster_renew(farm->db, farm->bucket, error) &&
           upload_blobs(farm, error) && settings_set(farm->db, SETTING_BLOBS, url, error);
}

/* The old database stays, under a name that no daemon opens: two farms must not share the blobs. That comes last, and
 * all before it can be done again. */
static bool move_tables(const Options *options, Farm *farm, Db *to, GError **error)
{
    g_autofree char *embedded = state_path(options, "farm.db");
    g_autofree char *retired = state_path(options, "farm.db.moved");
    g_autofree char *config = state_path(options, "client.json");
    int64_t rows;
    KeyPair owner;
    if (!copy_tables(farm->db, to, &rows, error) || !roster_carry_over(farm->db, to, error) ||
        (g_file_test(config, G_FILE_TEST_EXISTS) && !identity_owner_key(to, options, config, &owner, error)))
        return false;
    g_clear_pointer(&farm->db, db_free);
    if (rename(embedded, retired) < 0)
        return fail_errno(error, "cannot rename '%s'", embedded);
    printf("copied %" G_GINT64_FORMAT " rows to PostgreSQL; the old database is now %s\n", rows, retired);
    return true;
}

static bool check_stopped(Db *db, GError **error)
{
    bool alone;
    return db_claim(db, &alone, error) &&
           (alone || fail(error, FARM_ERROR_CONFLICT, "a daemon serves this database; stop it first"));
}

static bool open_source(const Options *source, Farm *farm, GError **error)
{
    g_autofree char *embedded = state_path(source, "farm.db");
    g_autofree char *blobs = state_path(source, "blobs");
    farm->store = state_protect(source, error) ? store_open(blobs, error) : NULL;
    farm->db = farm->store ? db_open(source->database ? source->database : embedded, error) : NULL;
    return farm->db && check_stopped(farm->db, error) && folder_owner_check(source, blobs, farm->db, &(bool){0}, error);
}

bool move_farm(const Options *options, GError **error)
{
    if (!options->database && !options->blobs)
        return fail(error, FARM_ERROR_INVALID, "'move' needs --database, --blobs or both");
    g_autofree char *embedded = state_path(options, "farm.db");
    bool moves_tables = options->database && g_file_test(embedded, G_FILE_TEST_EXISTS);
    const Options source = {.state = options->state, .database = moves_tables ? NULL : options->database};
    auto_fd int lock = state_check(&source, error) ? state_lock(options, error) : -1;
    g_auto(Farm) farm = {0};
    if (lock < 0 || !open_source(&source, &farm, error))
        return false;
    g_autoptr(Db) to = moves_tables ? db_open(options->database, error) : NULL;
    CopyStage stage = COPY_WANTED;
    if (moves_tables && (!to || !copy_find_stage(farm.db, to, &stage, error)))
        return false;
    if (options->blobs) {
        farm.bucket = bucket_open(options->blobs, farm.store, NULL, error);
        Farm holder = {stage == COPY_IN_USE ? to : farm.db, farm.store, .bucket = farm.bucket};
        if (!farm.bucket || !bucket_try(farm.bucket, error) || !move_blobs(&holder, error))
            return false;
    }
    if (to && !move_tables(options, &farm, to, error))
        return false;
    puts("Start accelfarmd with the same options.");
    return true;
}
