#include "server/upkeep/check.h"

#include "common/fs.h"
#include "common/path.h"
#include "common/store.h"
#include "server/db/blobs.h"
#include "server/db/upkeep.h"

#include <stdio.h>

/* A running daemon records a blob a little after it has stored it. */
#define UNRECORDED_SECONDS 3600

typedef struct {
    Db *db;
    Store *store;
    int intact, damaged, missing, stray;
} Check;

static bool check_blob(Check *check, const Digest *digest, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (store_check(check->store, digest, &cause)) {
        check->intact++;
        return true;
    }
    bool missing = error_is(cause, FARM_ERROR_NOT_FOUND), last;
    if (!missing && !error_is(cause, FARM_ERROR_CORRUPT))
        return fail_with(error, &cause);
    printf("blob %s is %s\n", digest->hex, missing ? "missing" : "damaged");
    ++*(missing ? &check->missing : &check->damaged);
    store_remove(check->store, digest);
    return blobs_forget(check->db, NULL, digest, &last, error);
}

static bool check_recorded(Check *check, GError **error)
{
    for (Digest digest = {""};;) {
        g_autoptr(json_t) rows = blobs_after(check->db, digest.hex, error);
        if (json_array_size(rows) == 0)
            return rows;
        json_each (row, rows)
            if (!json_digest(row, "digest", &digest, error) || !check_blob(check, &digest, error))
                return false;
    }
}

/* A daemon that was killed may have stored blobs that it never recorded, which eviction would never find. */
static bool drop_strays(Check *check, const char *folder, GError **error)
{
    auto_fd int at = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = at < 0 ? NULL : fs_list(at, folder, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        Digest digest;
        struct stat status;
        bool known = true;
        if (digest_parse(name, &digest) && fstatat(at, name, &status, 0) == 0 &&
            status.st_mtime < g_get_real_time() / G_USEC_PER_SEC - UNRECORDED_SECONDS &&
            !blobs_is_known(check->db, &digest, &known, error))
            return false;
        if (!known) {
            store_remove(check->store, &digest);
            check->stray++;
        }
    }
    return true;
}

bool check_state(const char *state, GError **error)
{
    g_autofree char *database = path_join(state, "farm.db");
    g_autofree char *blobs = path_join(state, "blobs");
    if (!g_file_test(database, G_FILE_TEST_EXISTS))
        return fail(error, FARM_ERROR_INVALID, "'%s' holds no farm; name its folder with --state", state);
    g_autoptr(Db) db = db_open(database, error);
    g_autoptr(Store) store = db && db_check(db, error) ? store_open(blobs, error) : NULL;
    Check check = {db, store};
    if (!store || !check_recorded(&check, error))
        return false;
    for (unsigned byte = 0; byte < 256; byte++) {
        g_autofree char *folder = g_strdup_printf("%s/%02x", blobs, byte);
        if (!drop_strays(&check, folder, error))
            return false;
    }
    printf("%d blobs are intact; dropped %d damaged, %d missing and %d unrecorded\n", check.intact, check.damaged,
           check.missing, check.stray);
    return upkeep_forget_evicted(db, error);
}
