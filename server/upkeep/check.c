#include "server/upkeep/commands.h"

#include "common/base/fs.h"
#include "server/db/blobs.h"
#include "server/db/upkeep.h"
#include "server/store/roster.h"
#include "server/store/state.h"

#include <stdio.h>

/* A running daemon records a blob a little after it has stored it. */
#define UNRECORDED_SECONDS 3600

typedef struct {
    Db *db;
    Store *store;
    Bucket *bucket;
    int intact, damaged, missing, stray;
    int foreign; /* not on record, but perhaps another database's */
} Check;

/* These two set "lost" on the blobs that are. */
static bool examine_files(const Check *check, json_t *blobs, GError **error)
{
    json_each (blob, blobs) {
        Digest digest;
        g_autoptr(GError) cause = NULL;
        if (json_digest(blob, "digest", &digest, &cause) && store_check(check->store, &digest, &cause))
            continue;
        if (!error_is(cause, FARM_ERROR_NOT_FOUND) && !error_is(cause, FARM_ERROR_CORRUPT))
            return fail_with(error, &cause);
        json_object_set_new(blob, "lost", json_string(error_is(cause, FARM_ERROR_CORRUPT) ? "damaged" : "missing"));
    }
    return true;
}

static bool examine_objects(const Check *check, json_t *blobs, GError **error)
{
    /* A damaged copy here goes too. It counts for nothing, as the bucket may have the blob whole. */
    Digest digest;
    json_each (blob, blobs)
        if (digest_parse(json_text(blob, "digest"), &digest))
            store_check(check->store, &digest, NULL);
    return bucket_get(check->bucket, blobs, false, error);
}

static bool settle(Check *check, const json_t *blob, GError **error)
{
    const char *lost = json_text(blob, "lost");
    g_autoptr(Transaction) transaction = lost ? db_begin(check->db, error) : NULL;
    if (lost && !transaction)
        return false;
    /* A running daemon may have been sent the blob again. */
    Digest digest;
    if (!lost || (!check->bucket && digest_parse(json_text(blob, "digest"), &digest) &&
                  store_size(check->store, &digest) >= 0)) {
        check->intact++;
        return true;
    }
    ++*(g_str_equal(lost, "missing") ? &check->missing : &check->damaged);
    printf("blob %s is %s\n", json_text(blob, "digest"), lost);
    return blobs_forget(check->db, blob, error) && db_commit(transaction, error);
}

static bool check_recorded(Check *check, GError **error)
{
    for (g_autoptr(json_t) last = NULL;;) {
        g_autoptr(json_t) blobs = blobs_after(check->db, last, error);
        if (json_array_size(blobs) == 0)
            return blobs;
        if (!(check->bucket ? examine_objects : examine_files)(check, blobs, error))
            return false;
        json_each (blob, blobs)
            if (!settle(check, blob, error))
                return false;
        json_decref(last);
        last = json_incref(json_array_get(blobs, json_array_size(blobs) - 1));
    }
}

/* It looks again within a transaction, so that no upload of the same blob is acknowledged meanwhile. */
static bool drop_stray(Check *check, const Digest *digest, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(check->db, error);
    bool known;
    if (!transaction || !blobs_is_known(check->db, digest->hex, NULL, &known, error))
        return false;
    if (!known)
        store_remove(check->store, digest);
    check->stray += !known;
    return true;
}

/* A daemon that was killed may have stored blobs that it never recorded, which eviction would never find. */
static bool drop_strays_in(Check *check, const char *folder, bool own, GError **error)
{
    auto_fd int at = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = at < 0 ? NULL : fs_list(at, folder, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        Digest digest;
        struct stat status;
        bool known = true;
        if (digest_parse(name, &digest) && fstatat(at, name, &status, 0) == 0 &&
            status.st_mtime < g_get_real_time() / G_USEC_PER_SEC - UNRECORDED_SECONDS &&
            !blobs_is_known(check->db, digest.hex, NULL, &known, error))
            return false;
        check->foreign += !known && !own;
        if (!known && own && !drop_stray(check, &digest, error))
            return false;
    }
    return true;
}

static bool drop_stray_files(Check *check, const Places *places, GError **error)
{
    bool own, fine = state_check_owner(places, check->db, &own, error);
    for (unsigned byte = 0; fine && byte < 256; byte++) {
        g_autofree char *folder = g_strdup_printf("%s/%02x", places->folder, byte);
        fine = drop_strays_in(check, folder, own, error);
    }
    return fine;
}

static bool drop_strays_among(Check *check, const json_t *objects, GError **error)
{
    g_autoptr(Roster) roster = roster_read(check->db, check->bucket, error);
    if (!roster)
        return false;
    g_autoptr(json_t) strays = json_array();
    json_each (object, objects) {
        bool known = true;
        if (json_int(object, "written_at") < g_get_real_time() - UNRECORDED_SECONDS * G_TIME_SPAN_SECOND &&
            !blobs_is_known(check->db, json_text(object, "digest"), json_text(object, "object"), &known, error))
            return false;
        if (!known && roster_may_delete_stray(roster, json_text(object, "object")))
            json_array_append(strays, object);
        else
            check->foreign += !known;
    }
    check->stray += (int)json_array_size(strays);
    return bucket_delete(check->bucket, strays, error);
}

static bool drop_stray_objects(Check *check, GError **error)
{
    g_autofree char *last = NULL;
    do {
        g_autoptr(json_t) objects = bucket_list(check->bucket, &last, error);
        if (!objects || !drop_strays_among(check, objects, error))
            return false;
    } while (last);
    g_autoptr(GPtrArray) others = roster_describe_others(check->db, check->bucket, error);
    list_each (const char, sentence, others)
        puts(sentence);
    return others && blobs_reconsider_spared(check->db, error);
}

bool check_farm(const Places *places, GError **error)
{
    g_auto(Storage) storage = {0};
    if (!state_find(places, false, &storage, error) || !state_open(places, NULL, &storage, error) ||
        !db_check(storage.db, error) || (storage.bucket && !roster_check_bucket(storage.db, storage.bucket, error)))
        return false;
    Check check = {storage.db, storage.store, storage.bucket};
    if (!check_recorded(&check, error) ||
        !(storage.bucket ? drop_stray_objects(&check, error) : drop_stray_files(&check, places, error)))
        return false;
    if (check.foreign > 0)
        printf("left %d blobs that are not on record, since another database may use them\n", check.foreign);
    printf("%d blobs are intact; dropped %d damaged, %d missing and %d unrecorded\n", check.intact, check.damaged,
           check.missing, check.stray);
    return upkeep_forget_evicted(storage.db, error);
}
