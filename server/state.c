#include "server/state.h"

#include "common/fs.h"
#include "server/bucket/bucket.h"
#include "server/db/copy.h"
#include "server/db/settings.h"

char *state_path(const Options *options, const char *name)
{
    return g_build_filename(options->state, name, NULL);
}

int state_lock(const Options *options, GError **error)
{
    g_autofree char *path = state_path(options, "lock");
    auto_fd int folder = fs_make_folder(options->state, 0700, error);
    int lock = folder < 0 ? -1 : fs_lock(path, error);
    if (folder >= 0 && lock < 0)
        g_prefix_error(error, "is accelfarmd already running here? ");
    return lock;
}

bool state_check_exists(const Options *options, GError **error)
{
    g_autofree char *embedded = state_path(options, "farm.db");
    g_autofree char *blobs = state_path(options, "blobs");
    if (!options->database ? !g_file_test(embedded, G_FILE_TEST_EXISTS)
                           : !options->blobs && !g_file_test(blobs, G_FILE_TEST_IS_DIR))
        return fail(error, FARM_ERROR_INVALID, "'%s' holds no farm; name its folder with --state", options->state);
    if (!options->database)
        return true;
    /* To an empty database, every object in the bucket would look like a stray. */
    g_autoptr(Db) db = db_open(options->database, error);
    bool used;
    return db && copy_is_used(db, &used, error) &&
           (used || fail(error, FARM_ERROR_INVALID, "that database holds no farm"));
}

/* A daemon that looked for the blobs in another place would take them all for lost. */
static bool check_place(const Farm *farm, GError **error)
{
    const char *given = farm->bucket ? bucket_url(farm->bucket) : "";
    g_autofree char *known = settings_offer(farm->db, SETTING_BLOBS, given, error);
    if (!known || g_str_equal(known, given))
        return known;
    if (g_str_has_prefix(known, MOVING_TO))
        return fail(error, FARM_ERROR_INVALID, "this farm's blobs are %s; run 'accelfarmd move' again", known);
    if (*known)
        return fail(error, FARM_ERROR_INVALID, "this farm keeps its blobs in a bucket; give it --blobs %s", known);
    return fail(error, FARM_ERROR_INVALID,
                "this farm keeps its blobs in a folder; 'accelfarmd move' with the same options takes them to %s",
                given);
}

/* Starting on the wrong database would look like an empty farm, and would replace the owner's key. */
static bool check_database(const Options *options, const char *embedded, GError **error)
{
    g_autofree char *retired = g_strconcat(embedded, ".moved", NULL);
    bool is_embedded = g_file_test(embedded, G_FILE_TEST_EXISTS);
    if (options->database && is_embedded)
        return fail(error, FARM_ERROR_INVALID,
                    "'%s' holds a farm on SQLite; take it along with 'accelfarmd move', or choose another --state",
                    options->state);
    return options->database || is_embedded || !g_file_test(retired, G_FILE_TEST_EXISTS) ||
           fail(error, FARM_ERROR_INVALID, "the farm in '%s' has moved to PostgreSQL; give it --database",
                options->state);
}

bool state_open(const Options *options, const Latch *stop, Farm *farm, GError **error)
{
    g_autofree char *embedded = state_path(options, "farm.db");
    g_autofree char *blobs = state_path(options, "blobs");
    farm->store = check_database(options, embedded, error) ? store_open(blobs, error) : NULL;
    if (!farm->store)
        return false;
    if (options->blobs) {
        farm->bucket = bucket_open(options->blobs, farm->store, stop, error);
        if (!farm->bucket || !bucket_try(farm->bucket, error))
            return false;
    }
    farm->db = db_open(options->database ? options->database : embedded, error);
    return farm->db && check_place(farm, error);
}

void state_close(Farm *farm)
{
    g_clear_pointer(&farm->db, db_free);
    g_clear_pointer(&farm->bucket, bucket_free);
    g_clear_pointer(&farm->store, store_free);
}
