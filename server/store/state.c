#include "server/store/state.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/db/blobs.h"
#include "server/db/keys.h"
#include "server/db/settings.h"

#include <errno.h>

/* A note in the folder of blobs says whose they are. To any other database, they would look like strays. */
#define NOTE "owner"

static bool folder_has_blobs(const char *folder, bool *found, GError **error)
{
    *found = false;
    for (unsigned byte = 0; byte < 256 && !*found; byte++) {
        g_autofree char *path = g_strdup_printf("%s/%02x", folder, byte);
        auto_fd int at = fs_open_folder(AT_FDCWD, path, NULL);
        if (at < 0 && errno == ENOENT)
            continue;
        g_autoptr(GPtrArray) names =
            at >= 0 || fail_errno(error, "cannot read '%s'", path) ? fs_list(at, path, error) : NULL;
        if (!names)
            return false;
        *found = names->len > 0;
    }
    return true;
}

/* SQLite's file lies in the state folder, so there the folder says which database it is. */
static json_t *describe(const Places *places, Db *db, GError **error)
{
    g_autofree char *farm = db_farm_id(db, error);
    g_autofree char *database = !farm ? NULL : places->database ? db_identity(db, error) : g_strdup("");
    return database
               ? json_pack("{ss ss so}", "farm", farm, "database", database, "state", json_from_bytes(places->state))
               : NULL;
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool check_unshared(const Places *places, const json_t *note, GError **error)
{
    g_autofree char *state = json_to_bytes(json_object_get(note, "state"));
    g_autofree char *theirs = state ? path_join(state, PLACE_BLOBS) : NULL;
    return !state || is_same_file(state, places->state) || !is_same_file(theirs, places->folder) ||
           fail(error, FARM_ERROR_INVALID,
                "'%s' is the folder that the farm in '%s' uses; give this one a copy, or remove that state folder",
                places->folder, state);
}

bool state_check_owner(const Places *places, Db *db, bool *own, GError **error)
{
    g_autofree char *path = path_join(places->folder, NOTE);
    g_autoptr(json_t) note = json_load_file(path, 0, NULL);
    g_autoptr(json_t) mine = describe(places, db, error);
    *own = false;
    if (!mine || !note)
        return mine;
    /* The id is the farm's first key, which is another once a clock has been set back. */
    g_autoptr(Key) key = keys_find(db, json_text_or(note, "farm", ""), error);
    bool has_blobs, same_farm = key && key->public_key;
    *own = same_farm && g_strcmp0(json_text(note, "database"), json_text(mine, "database")) == 0;
    if (!key || !check_unshared(places, note, error))
        return false;
    return same_farm || (folder_has_blobs(places->folder, &has_blobs, error) &&
                         (!has_blobs || fail(error, FARM_ERROR_INVALID,
                                             "the blobs in '%s' belong to another farm than this database; give the "
                                             "--state and the database that go together",
                                             places->folder)));
}

bool state_claim_blobs(const Places *places, Db *db, GError **error)
{
    g_autofree char *path = path_join(places->folder, NOTE);
    g_autoptr(json_t) note = json_load_file(path, 0, NULL);
    g_autoptr(json_t) mine = describe(places, db, error);
    if (!mine || json_equal(note, mine))
        return mine;
    g_autofree char *text = json_pretty(mine);
    return fs_write_secret(path, text, error);
}

int state_lock(const Places *places, GError **error)
{
    g_autofree char *path = path_join(places->state, "lock");
    auto_fd int folder = fs_make_folder(places->state, 0700, error);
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

static bool protect_all(const Places *places, GError **error)
{
    struct stat status;
    if (stat(places->state, &status) < 0)
        return errno == ENOENT || fail_errno(error, "cannot reach '%s'", places->state);
    /* A folder that is not the farm's alone, such as /tmp or a container's volume, keeps its mode. */
    bool own = !(status.st_mode & S_ISVTX);
    bool guarded = !(status.st_mode & 077) || (own && chmod(places->state, status.st_mode & 07700) == 0);
    strv_each (name, WORDS(PLACE_DATABASE, PLACE_DATABASE "-wal", PLACE_DATABASE "-shm", PLACE_MOVED, PLACE_OWNER,
                           PLACE_WORKER, PLACE_BLOBS, PLACE_MIRRORS, "worker", "slurm")) {
        g_autofree char *path = path_join(places->state, name);
        if (!protect(path, guarded && !g_file_test(path, G_FILE_TEST_IS_SYMLINK), error))
            return false;
    }
    return true;
}

/* A daemon that looked for the blobs in another place would take them all for lost. */
static bool check_place(const Storage *storage, GError **error)
{
    const char *given = storage->bucket ? bucket_url(storage->bucket) : "";
    g_autofree char *known = settings_propose(storage->db, SETTING_BLOBS, given, error);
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
static bool check_database(const Places *places, GError **error)
{
    bool is_embedded = g_file_test(places->embedded, G_FILE_TEST_EXISTS);
    if (places->database && is_embedded)
        return fail(
            error, FARM_ERROR_INVALID,
            "'%s' holds a farm on SQLite; take it along with 'accelfarmd move', also if one broke off, or choose "
            "another --state",
            places->state);
    return places->database || is_embedded || !g_file_test(places->moved, G_FILE_TEST_EXISTS) ||
           fail(error, FARM_ERROR_INVALID, "the farm in '%s' has moved to PostgreSQL; give it --database",
                places->state);
}

/* Where a farm has left something that its database would know of, or "". The caller owns it. */
static char *find_remains(const Places *places, GError **error)
{
    bool found;
    if (places->blobs) {
        g_autoptr(Bucket) bucket = bucket_open(places->blobs, NULL, NULL, error);
        if (!bucket || !bucket_is_used(bucket, &found, error))
            return NULL;
        if (found)
            return g_strdup(bucket_url(bucket));
    }
    if (!folder_has_blobs(places->folder, &found, error))
        return NULL;
    return g_strdup(found ? places->folder : g_file_test(places->owner, G_FILE_TEST_EXISTS) ? places->owner : "");
}

static bool holds_farm(Db *db, bool *found, GError **error)
{
    g_autofree char *id = db_farm_id(db, error);
    *found = id && *id;
    return id;
}

static bool refuse_loss(const Places *places, const char *remains, GError **error)
{
    const char *anew = places->blobs ? "a new farm needs an empty --state, and an unused prefix for --blobs"
                                     : "a new farm needs an empty --state";
    if (places->database)
        return fail(error, FARM_ERROR_INVALID,
                    "that database holds no farm, but '%s' belongs to one; correct --database, or restore the database "
                    "from a backup; %s",
                    remains, anew);
    return fail(error, FARM_ERROR_INVALID,
                "'%s' is missing or holds no farm, but '%s' belongs to one; restore farm.db from a backup, or give "
                "--database if the farm is on PostgreSQL; %s",
                places->embedded, remains, anew);
}

static bool find_farm(const Places *places, Db *db, bool *found, GError **error)
{
    if (!check_database(places, error) || !holds_farm(db, found, error))
        return false;
    g_autofree char *remains = *found ? g_strdup("") : find_remains(places, error);
    /* Another daemon may have begun the farm meanwhile. It fills the database first. */
    return remains && (!*remains || (holds_farm(db, found, error) && (*found || refuse_loss(places, remains, error))));
}

/* With PostgreSQL and a folder, a wrong --state would look like the loss of every blob. */
static bool check_folder(const Places *places, Db *db, GError **error)
{
    if (!places->database || places->blobs || g_file_test(places->folder, G_FILE_TEST_IS_DIR))
        return true;
    g_autofree char *bucket = settings_get(db, SETTING_BLOBS, error);
    g_autoptr(json_t) total = bucket ? blobs_footprint(db, error) : NULL;
    return total &&
           (*bucket || json_int(total, "bytes") == 0 ||
            fail(error, FARM_ERROR_CONFLICT,
                 "this farm keeps its blobs in a folder, and there is no '%s'; give the farm's --state, or create "
                 "that folder if they are lost for good; another daemon can only join with --blobs",
                 places->folder));
}

bool state_find(const Places *places, bool may_be_new, Storage *storage, GError **error)
{
    bool found;
    storage->db = db_attach(places->database ? places->database : places->embedded);
    if (!find_farm(places, storage->db, &found, error))
        return false;
    if (found || may_be_new)
        return !found || check_folder(places, storage->db, error);
    return places->database
               ? fail(error, FARM_ERROR_INVALID, "that database holds no farm; correct --database")
               : fail(error, FARM_ERROR_INVALID, "'%s' holds no farm; name its folder with --state", places->state);
}

bool state_open_store(const Places *places, Storage *storage, GError **error)
{
    storage->store = protect_all(places, error) ? store_open(places->folder, error) : NULL;
    return storage->store;
}

bool state_open_bucket(const Places *places, const Latch *stop, Storage *storage, GError **error)
{
    storage->bucket = places->blobs ? bucket_open(places->blobs, storage->store, stop, error) : NULL;
    return !places->blobs || (storage->bucket && bucket_try(storage->bucket, error));
}

bool state_open(const Places *places, const Latch *stop, Storage *storage, GError **error)
{
    return state_open_store(places, storage, error) && state_open_bucket(places, stop, storage, error) &&
           db_prepare(storage->db, error) && check_place(storage, error) &&
           state_check_owner(places, storage->db, &(bool){0}, error);
}
