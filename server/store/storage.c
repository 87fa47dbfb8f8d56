#include "server/store/storage.h"

#include "common/base/bounds.h"
#include "server/db/blobs.h"

/* How many blobs share a transaction: enough to be quick, and few enough to let other requests in between. */
#define BLOBS_PER_TRANSACTION 512
#define UPLOADS_AT_ONCE 64
/* Long enough for the request that follows: the job after its upload, or the download after a hit. */
#define BUILD_HOLD (20 * G_TIME_SPAN_SECOND)
/* What a blob that is read whole takes, with what is parsed from it. */
#define PARSED_FACTOR 4
#define CACHE_SUFFIX "/cache"

void storage_clear(Storage *storage)
{
    g_clear_pointer(&storage->evictor, evictor_free);
    g_clear_pointer(&storage->budget, memory_budget_free);
    g_clear_pointer(&storage->memo, digest_memo_free);
    g_clear_pointer(&storage->copies, copies_free);
    g_clear_pointer(&storage->db, db_free);
    g_clear_pointer(&storage->bucket, bucket_free);
    g_clear_pointer(&storage->store, store_free);
}

char *storage_cache_of(const char *namespace)
{
    return g_strconcat(namespace, CACHE_SUFFIX, NULL);
}

static int64_t hold_for(const char *namespace)
{
    return g_str_has_suffix(namespace, CACHE_SUFFIX) ? 0 : BUILD_HOLD;
}

typedef struct {
    const Storage *storage;
    const char *namespace;
    char *party;        /* NULL for a reader */
    json_t *added;      /* rows with "digest", and with a bucket "size" and "object" */
    GPtrArray *used;    /* borrowed digests that the namespace has already */
    GPtrArray *claimed; /* and those that the party now holds too */
    DbWrite *also;
    void *context;
    const char *lost; /* one that was evicted before it was on record */
} Change;

static Change change_new(const Storage *storage, const char *namespace, const char *scope)
{
    return (Change){storage,      namespace,         scope ? shares_party(namespace, scope) : NULL,
                    json_array(), g_ptr_array_new(), g_ptr_array_new()};
}

static void change_clear(Change *change)
{
    g_free(change->party);
    json_decref(change->added);
    g_ptr_array_unref(change->used);
    g_ptr_array_unref(change->claimed);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Change, change_clear)

/* Files are removed only within transactions, so one that is seen here is still there when its row is. */
static bool add_blob(Db *db, Change *change, json_t *blob, GError **error)
{
    Digest digest;
    if (!json_digest(blob, "digest", &digest, error))
        return false;
    int64_t size = change->storage->bucket ? json_int(blob, "size") : store_size(change->storage->store, &digest);
    if (size < 0) {
        change->lost = json_text(blob, "digest");
        return true;
    }
    json_object_set_new(blob, "size", json_integer(size));
    return blobs_add(db,
                     &(NewBlob){change->namespace, change->party, digest.hex, size, json_text(blob, "object"),
                                g_get_real_time() + hold_for(change->namespace)},
                     error);
}

/* A blob that is on record is neither sent nor counted again, and may have been evicted since it was found. */
static bool confirm_used(Db *db, Change *change, GError **error)
{
    Words used = (Words)change->used->pdata;
    g_autoptr(json_t) found = blobs_find(db, change->namespace, used, change->used->len, error);
    for (unsigned i = 0; found && i < change->used->len; i++)
        if (!json_object_get(found, used[i]))
            change->lost = used[i];
    return found;
}

static bool write_uses(Db *db, void *context, GError **error)
{
    const Change *change = context;
    int64_t hold = hold_for(change->namespace);
    for (unsigned i = 0; i < change->used->len; i++)
        if (!blobs_touch(db, change->namespace, change->used->pdata[i], g_get_real_time() + hold, error))
            return false;
    for (unsigned i = 0; i < change->claimed->len; i++)
        if (!blobs_claim(db, change->namespace, change->party, change->claimed->pdata[i], error))
            return false;
    return true;
}

static bool write_grant(Db *db, void *context, GError **error)
{
    Change *change = context;
    if (change->used->len > 0 && (!confirm_used(db, change, error) || !write_uses(db, change, error)))
        return false;
    json_each (blob, change->added)
        if (!add_blob(db, change, blob, error))
            return false;
    return change->lost || !change->also || change->also(db, change->context, error);
}

/* Uploads the added ones to the bucket. */
static bool publish(const Storage *storage, Change *change, Words digests, size_t count, GError **error)
{
    bool sent = bucket_put(storage->bucket, change->added, error);
    for (size_t i = 0; i < count; i++) {
        Digest digest;
        if (digest_parse(digests[i], &digest))
            copies_count(storage->copies, store_footprint(store_size(storage->store, &digest)));
    }
    json_each (blob, change->added)
        if (sent && !json_text(blob, "object"))
            return fail(error, FARM_ERROR_UNREACHABLE,
                        "blob %s left the daemon's disk before it reached the bucket; "
                        "try again, or raise accelfarmd's --cache-size",
                        json_text(blob, "digest"));
    return sent;
}

static bool grant_some(const Storage *storage, Change *change, Words digests, size_t count, GError **error)
{
    g_autoptr(json_t) found = blobs_find(storage->db, change->namespace, digests, count, error);
    for (size_t i = 0; found && i < count; i++) {
        if (json_object_get(found, digests[i])) {
            g_ptr_array_add(change->used, (char *)digests[i]);
            g_ptr_array_add(change->claimed, (char *)digests[i]);
        } else {
            json_array_append_new(change->added, json_pack("{ss}", "digest", digests[i]));
        }
    }
    return found && (!storage->bucket || publish(storage, change, digests, count, error)) &&
           db_write_together(storage->db, STORE_OF(change->namespace), write_grant, change, error) &&
           (!change->lost ||
            fail(error, FARM_ERROR_UNREACHABLE, "blob %s was evicted just as it arrived; send it again", change->lost));
}

/* Eviction finds only what is recorded. */
static void drop_unrecorded(const Storage *storage, Words digests, size_t count)
{
    g_autoptr(Transaction) transaction = storage->bucket ? NULL : db_begin(storage->db, NULL);
    Digest digest;
    bool known;
    for (size_t i = 0; transaction && i < count; i++)
        if (digest_parse(digests[i], &digest) && blobs_is_known(storage->db, digest.hex, NULL, &known, NULL) && !known)
            store_remove(storage->store, &digest);
}

bool storage_grant_with(const Storage *storage, const char *namespace, const char *scope, Words digests, size_t count,
                        DbWrite *also, void *context, GError **error)
{
    size_t step = storage->bucket ? UPLOADS_AT_ONCE : BLOBS_PER_TRANSACTION;
    int64_t bytes = 0;
    for (size_t at = 0; at < count; at += step) {
        g_auto(Change) change = change_new(storage, namespace, scope);
        change.also = also;
        change.context = context;
        if (!grant_some(storage, &change, digests + at, MIN(step, count - at), error)) {
            drop_unrecorded(storage, digests + at, count - at);
            return false;
        }
        json_each (blob, change.added)
            bytes += store_footprint(json_int(blob, "size"));
    }
    return evictor_make_room(storage->evictor, bytes, error);
}

bool storage_grant(const Storage *storage, const char *namespace, const char *scope, const GPtrArray *digests,
                   GError **error)
{
    return storage_grant_with(storage, namespace, scope, (Words)digests->pdata, digests->len, NULL, NULL, error);
}

/* A loss of power can leave a recorded blob short or missing. */
static bool is_whole(const Storage *storage, const Digest *digest, const json_t *blob)
{
    return blob && (storage->bucket || store_size(storage->store, digest) == json_int(blob, "size"));
}

/* Noting every use would make each read a write. */
static bool is_worth_noting(const char *namespace, const json_t *blob)
{
    return json_int(blob, "used_at") < g_get_real_time() + hold_for(namespace) / 2 - G_TIME_SPAN_SECOND / 10;
}

/* On a full disk a use goes unnoted, and the read goes on. */
static void note_uses(const Storage *storage, Change *change)
{
    if (change->used->len > 0 || change->claimed->len > 0)
        db_write_lightly(storage->db, STORE_OF(change->namespace), write_uses, change, NULL);
}

bool storage_size(const Storage *storage, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    g_autoptr(json_t) found = blobs_find(storage->db, namespace, WORDS(digest->hex), 1, error);
    const json_t *blob = json_object_get(found, digest->hex);
    *size = is_whole(storage, digest, blob) ? json_int(blob, "size") : -1;
    if (*size < 0 || !is_worth_noting(namespace, blob))
        return found;
    g_auto(Change) change = change_new(storage, namespace, NULL);
    if (hold_for(namespace))
        g_ptr_array_add(change.used, (char *)digest->hex);
    else
        evictor_note_use(storage->evictor, namespace, digest);
    note_uses(storage, &change);
    return true;
}

bool storage_fetch(const Storage *storage, const char *namespace, Words digests, size_t count, GError **error)
{
    return copies_fetch(storage->copies, namespace, digests, count, INT64_MAX, error);
}

int storage_open(const Storage *storage, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    if (!storage_size(storage, namespace, digest, size, error))
        return -1;
    g_autoptr(GError) cause = NULL;
    int fd = -1;
    /* A damaged copy is dropped by the first try, and fetched anew by the second. */
    for (int tries = storage->bucket ? 2 : 1; *size >= 0 && fd < 0 && tries > 0 && !cause; tries--)
        if (storage_fetch(storage, namespace, WORDS(digest->hex), 1, &cause))
            fd = store_open_checked(storage->store, storage->memo, digest);
    if (cause && !error_is(cause, FARM_ERROR_INCOMPLETE))
        fail_with(error, &cause);
    else if (fd < 0)
        fail(error, FARM_ERROR_NOT_FOUND, "the farm has no blob %s", digest->hex);
    return fd;
}

GBytes *storage_read(const Storage *storage, const char *namespace, const Digest *digest, int64_t limit, GError **error)
{
    bool ready =
        storage_fetch(storage, namespace, WORDS(digest->hex), 1, error) &&
        memory_budget_take(storage->budget, PARSED_FACTOR * MIN(store_size(storage->store, digest), limit), error);
    return ready ? store_read(storage->store, digest, limit, error) : NULL;
}

/* What is safer where it is needs no claim, which spares most lookups a write. */
static bool is_worth_claiming(const char *party, const json_t *blob)
{
    const char *holder = json_text(blob, "party");
    return party && holder && !g_str_equal(holder, party) && shares_rank(holder) <= shares_rank(party);
}

static bool find_missing(const Storage *storage, const char *namespace, const char *scope, Words digests, size_t count,
                         GPtrArray *missing, GError **error)
{
    g_autoptr(json_t) found = blobs_find(storage->db, namespace, digests, count, error);
    g_auto(Change) change = change_new(storage, namespace, scope);
    /* Other daemons, which come with a bucket, see only the uses that are written. */
    bool may_wait = !storage->bucket && !hold_for(namespace);
    for (size_t i = 0; found && i < count; i++) {
        Digest digest;
        const json_t *blob = json_object_get(found, digests[i]);
        if (!digest_parse(digests[i], &digest) || !is_whole(storage, &digest, blob))
            g_ptr_array_add(missing, g_strdup(digests[i]));
        else if (is_worth_noting(namespace, blob) &&
                 !(may_wait && evictor_note_use(storage->evictor, namespace, &digest)))
            g_ptr_array_add(change.used, (char *)digests[i]);
        if (is_worth_claiming(change.party, blob))
            g_ptr_array_add(change.claimed, (char *)digests[i]);
    }
    note_uses(storage, &change);
    return found;
}

GPtrArray *storage_missing(const Storage *storage, const char *namespace, const char *scope, const GPtrArray *digests,
                           GError **error)
{
    for (unsigned i = 0; i < digests->len; i++)
        if (!digest_parse(digests->pdata[i], &(Digest){0})) {
            return fail_null(error, FARM_ERROR_INVALID, "item %u is not a SHA-256 digest in lower-case hex", i + 1);
        }
    g_autoptr(GPtrArray) missing = text_list_new();
    for (unsigned at = 0; at < digests->len; at += BLOBS_PER_TRANSACTION)
        if (!find_missing(storage, namespace, scope, (Words)digests->pdata + at,
                          MIN(digests->len - at, BLOBS_PER_TRANSACTION), missing, error))
            return NULL;
    return g_steal_pointer(&missing);
}

bool storage_require(const Storage *storage, const char *namespace, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = storage_missing(storage, namespace, NULL, digests, error);
    if (missing && missing->len > 0)
        return fail(error, FARM_ERROR_INCOMPLETE, "the farm lacks blob %s%s; upload what is missing and ask again",
                    (const char *)missing->pdata[0], missing->len > 1 ? " and others" : "");
    return missing;
}

typedef struct {
    const Storage *storage;
    const char *namespace;
} Reader;

static bool afford(int64_t bytes, void *context, GError **error)
{
    return memory_budget_take(((const Reader *)context)->storage->budget, bytes, error);
}

static bool require_level(GPtrArray *digests, void *context, GError **error)
{
    const Reader *reader = context;
    if (!storage_require(reader->storage, reader->namespace, digests, error) ||
        !storage_fetch(reader->storage, reader->namespace, (Words)digests->pdata, digests->len, error))
        return false;
    int64_t largest = 0;
    Digest digest;
    strv_each (hex, digests->pdata)
        if (digest_parse(hex, &digest))
            largest = MAX(largest, store_size(reader->storage->store, &digest));
    return afford(PARSED_FACTOR * MIN(largest, MAX_DIRECTORY_SIZE), context, error);
}

GPtrArray *storage_list_tree(const Storage *storage, const char *namespace, const Digest *root, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Reader reader = {storage, namespace};
    g_autoptr(GPtrArray) listing = tree_list_within(storage->store, root, require_level, afford, &reader, &cause);
    if (!listing) {
        /* The store has dropped a damaged folder, so another upload mends it. */
        return fail_as_null(error, error_is(cause, FARM_ERROR_CORRUPT) ? FARM_ERROR_INCOMPLETE : error_code(cause),
                            &cause);
    }
    g_autoptr(GPtrArray) files = tree_file_digests(listing);
    return storage_require(storage, namespace, files, error) ? g_steal_pointer(&listing) : NULL;
}
