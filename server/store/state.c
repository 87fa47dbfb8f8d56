#include "server/store/state.h"

#include "common/base/fs.h"
#include "server/db/blobs.h"
#include "server/db/settings.h"
#include "server/store/bucket.h"
#include "server/store/folder_owner.h"

#include <errno.h>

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

/* `guarded` says that the folder around it already keeps others out. */
static bool protect(const char *path, bool guarded, GError **error)
{
    struct stat status;
    return stat(path, &status) < 0 || !(status.st_mode & 077) || chmod(path, status.st_mode & 07700) == 0 || guarded ||
           fail_errno(error, "other users can read '%s'; make this user its owner, since chmod fails", path);
}

bool state_protect(const Options *options, GError **error)
{
    struct stat status;
    if (stat(options->state, &status) < 0)
        return errno == ENOENT || fail_errno(error, "cannot reach '%s'", options->state);
    /* A folder that is not the farm's alone, such as /tmp or a container's volume, keeps its mode. */
    bool own = !(status.st_mode & S_ISVTX);
    bool guarded = !(status.st_mode & 077) || (own && chmod(options->state, status.st_mode & 07700) == 0);
    strv_each (name, WORDS("farm.db", "farm.db-wal", "farm.db-shm", "farm.db.moved", "client.json", "worker.json",
                           "blobs", "git", "worker", "slurm")) {
        g_autofree char *path = state_path(options, name);
        if (!protect(path, guarded && !g_file_test(path, G_FILE_TEST_IS_SYMLINK), error))
            return false;
    }
    return true;
}

/* A daemon that looked for the blobs in another place would take them all for lost. */
static bool check_place(const Farm *farm, GError **error)
{
    const char *given = farm->bucket ? bucket_url(farm->bucket) : "";
    g_autofree char *known = settings_propose(farm->db, SETTING_BLOBS, given, error);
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
        return fail(
            error, FARM_ERROR_INVALID,
            "'%s' holds a farm on SQLite; take it along with 'accelfarmd move', also if one broke off, or choose "
            "another --state",
            options->state);
    return options->database || is_embedded || !g_file_test(retired, G_FILE_TEST_EXISTS) ||
           fail(error, FARM_ERROR_INVALID, "the farm in '%s' has moved to PostgreSQL; give it --database",
                options->state);
}

/* Where a farm has left something that its database would know of, or "". The caller owns it. */
static char *find_remains(const Options *options, GError **error)
{
    g_autofree char *blobs = state_path(options, "blobs");
    g_autofree char *config = state_path(options, "client.json");
    bool found;
    if (options->blobs) {
        g_autoptr(Bucket) bucket = bucket_open(options->blobs, NULL, NULL, error);
        if (!bucket || !bucket_is_used(bucket, &found, error))
            return NULL;
        if (found)
            return g_strdup(bucket_url(bucket));
    }
    if (!folder_has_blobs(blobs, &found, error))
        return NULL;
    return g_strdup(found ? blobs : g_file_test(config, G_FILE_TEST_EXISTS) ? config : "");
}

static bool holds_farm(const char *place, bool *found, GError **error)
{
    g_autoptr(Db) db = db_attach(place);
    g_autofree char *id = db_farm_id(db, error);
    *found = id && *id;
    return id;
}

static bool refuse_loss(const Options *options, const char *embedded, const char *remains, GError **error)
{
    const char *anew = options->blobs ? "a new farm needs an empty --state, and an unused prefix for --blobs"
                                      : "a new farm needs an empty --state";
    if (options->database)
        return fail(error, FARM_ERROR_INVALID,
                    "that database holds no farm, but '%s' belongs to one; correct --database, or restore the database "
                    "from a backup; %s",
                    remains, anew);
    return fail(error, FARM_ERROR_INVALID,
                "'%s' is missing or holds no farm, but '%s' belongs to one; restore farm.db from a backup, or give "
                "--database if the farm is on PostgreSQL; %s",
                embedded, remains, anew);
}

static bool find_farm(const Options *options, bool *found, GError **error)
{
    g_autofree char *embedded = state_path(options, "farm.db");
    const char *place = options->database ? options->database : embedded;
    if (!check_database(options, embedded, error) || !holds_farm(place, found, error))
        return false;
    g_autofree char *remains = *found ? g_strdup("") : find_remains(options, error);
    /* Another daemon may have begun the farm meanwhile. It fills the database first. */
    return remains && (!*remains ||
                       (holds_farm(place, found, error) && (*found || refuse_loss(options, embedded, remains, error))));
}

/* With PostgreSQL and a folder, a wrong --state would look like the loss of every blob. */
static bool check_folder(const Options *options, GError **error)
{
    g_autofree char *blobs = state_path(options, "blobs");
    if (!options->database || options->blobs || g_file_test(blobs, G_FILE_TEST_IS_DIR))
        return true;
    g_autoptr(Db) db = db_attach(options->database);
    g_autofree char *bucket = settings_get(db, SETTING_BLOBS, error);
    g_autoptr(json_t) total = bucket ? blobs_footprint(db, error) : NULL;
    return total &&
           (*bucket || json_int(total, "bytes") == 0 ||
            fail(error, FARM_ERROR_CONFLICT,
                 "this farm keeps its blobs in a folder, and there is no '%s'; give the farm's --state, or create "
                 "that folder if they are lost for good; another daemon can only join with --blobs",
                 blobs));
}

bool state_check_or_new(const Options *options, GError **error)
{
    bool found;
    return find_farm(options, &found, error) && (!found || check_folder(options, error));
}

bool state_check(const Options *options, GError **error)
{
    bool found;
    if (!find_farm(options, &found, error))
        return false;
    if (found)
        return check_folder(options, error);
    return options->database
               ? fail(error, FARM_ERROR_INVALID, "that database holds no farm; correct --database")
               : fail(error, FARM_ERROR_INVALID, "'%s' holds no farm; name its folder with --state", options->state);
}

bool state_open(const Options *options, const Latch *stop, Farm *farm, GError **error)
{
    g_autofree char *embedded = state_path(options, "farm.db");
    g_autofree char *blobs = state_path(options, "blobs");
    farm->store = state_protect(options, error) ? store_open(blobs, error) : NULL;
    if (!farm->store)
        return false;
    if (options->blobs) {
        farm->bucket = bucket_open(options->blobs, farm->store, stop, error);
        if (!farm->bucket || !bucket_try(farm->bucket, error))
            return false;
    }
    farm->db = db_open(options->database ? options->database : embedded, error);
    return farm->db && check_place(farm, error) && folder_owner_check(options, blobs, farm->db, &(bool){0}, error);
}

void state_close(Farm *farm)
{
    g_clear_pointer(&farm->db, db_free);
    g_clear_pointer(&farm->bucket, bucket_free);
    g_clear_pointer(&farm->store, store_free);
}
