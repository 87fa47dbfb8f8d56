#include "server/store/folder_owner.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/db/keys.h"

#include <errno.h>

#define NOTE "owner"

bool folder_has_blobs(const char *folder, bool *found, GError **error)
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

bool folder_owner_check(const Places *places, Db *db, bool *own, GError **error)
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

bool folder_owner_claim(const Places *places, Db *db, GError **error)
{
    g_autofree char *path = path_join(places->folder, NOTE);
    g_autoptr(json_t) note = json_load_file(path, 0, NULL);
    g_autoptr(json_t) mine = describe(places, db, error);
    if (!mine || json_equal(note, mine))
        return mine;
    g_autofree char *text = json_pretty(mine);
    return fs_write_secret(path, text, error);
}
