#include "server/store/storage.h"

#include "common/base/bounds.h"
#include "server/db/blobs.h"
#include "server/store/bucket.h"
#include "server/store/copies.h"
#include "server/store/evictor.h"
#include "server/store/memory_budget.h"
#include "server/store/tree_weight.h"

/* How many blobs share a transaction: enough to be quick, and few enough to let other requests in between. */
#define BLOBS_PER_TRANSACTION 512
#define UPLOADS_AT_ONCE 64
/* Long enough for the request that follows: the job after its upload, or the download after a hit. */
#define BUILD_HOLD (20 * G_TIME_SPAN_SECOND)
/* What a blob that is read whole takes, with what is parsed from it. */
#define PARSED_FACTOR 4
#define CACHE_SUFFIX "/cache"

char *storage_cache_of(const char *namespace)
{
    return g_strconcat(namespace, CACHE_SUFFIX, NULL);
}

static int64_t hold_for(const char *namespace)
{
    return g_str_has_suffix(namespace, CACHE_SUFFIX) ? 0 : BUILD_HOLD;
}

static bool parse_item(const GPtrArray *digests, unsigned index, Digest *digest, GError **error)
{
    return digest_parse(digests->pdata[index], digest) ||
           fail(error, FARM_ERROR_INVALID, "item %u is not a SHA-256 digest in lower-case hex", index + 1);
}

typedef struct {
    const Farm *farm;
    const char *namespace;
    char *party;        /* NULL for a reader */
    json_t *added;      /* rows with "digest", and with a bucket "size" and "object" */
    GPtrArray *used;    /* borrowed digests that the namespace has already */
    GPtrArray *claimed; /* and those that the party now holds too */
    DbWrite *also;
    void *context;
    const char *lost; /* one that was evicted before it was on record */
} Change;

static Change change_new(const Farm *farm, const char *namespace, const char *scope)
{
    return (Change){farm,         namespace,         scope ? shares_party(namespace, scope) : NULL,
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
    int64_t size = change->farm->bucket ? json_int(blob, "size") : store_size(change->farm->store, &digest);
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

/* With a bucket, a blob that is on record is not sent again, and may have been evicted since it was found. */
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

/* Uploads those that the bucket lacks. */
static bool publish(const Farm *farm, Change *change, Words digests, size_t count, GError **error)
{
    g_autoptr(json_t) known = blobs_find(farm->db, change->namespace, digests, count, error);
    for (size_t i = 0; known && i < count; i++) {
        if (json_object_get(known, digests[i])) {
            g_ptr_array_add(change->used, (char *)digests[i]);
            g_ptr_array_add(change->claimed, (char *)digests[i]);
        } else {
            json_array_append_new(change->added, json_pack("{ss}", "digest", digests[i]));
        }
    }
    bool sent = known && bucket_put(farm->bucket, change->added, error);
    for (size_t i = 0; i < count; i++) {
        Digest digest;
        if (digest_parse(digests[i], &digest))
            copies_count(farm->copies, store_footprint(store_size(farm->store, &digest)));
    }
    json_each (blob, change->added)
        if (sent && !json_text(blob, "object"))
            return fail(error, FARM_ERROR_UNREACHABLE,
                        "blob %s left the daemon's disk before it reached the bucket; "
                        "try again, or raise accelfarmd's --cache-size",
                        json_text(blob, "digest"));
    return sent;
}

static bool grant_some(const Farm *farm, Change *change, Words digests, size_t count, GError **error)
{
    for (size_t i = 0; i < count && !farm->bucket; i++)
        json_array_append_new(change->added, json_pack("{ss}", "digest", digests[i]));
    return (!farm->bucket || publish(farm, change, digests, count, error)) &&
           db_write_together(farm->db, write_grant, change, error) &&
           (!change->lost ||
            fail(error, FARM_ERROR_UNREACHABLE, "blob %s was evicted just as it arrived; send it again", change->lost));
}

/* Eviction finds only what is recorded. */
static void drop_unrecorded(const Farm *farm, Words digests, size_t count)
{
    g_autoptr(Transaction) transaction = farm->bucket ? NULL : db_begin(farm->db, NULL);
    Digest digest;
    bool known;
    for (size_t i = 0; transaction && i < count; i++)
        if (digest_parse(digests[i], &digest) && blobs_is_known(farm->db, &digest, &known, NULL) && !known)
            store_remove(farm->store, &digest);
}

static bool grant(const Farm *farm, const char *namespace, const char *scope, Words digests, size_t count,
                  DbWrite *also, void *context, GError **error)
{
    size_t step = farm->bucket ? UPLOADS_AT_ONCE : BLOBS_PER_TRANSACTION;
    int64_t bytes = 0;
    for (size_t at = 0; at < count; at += step) {
        g_auto(Change) change = change_new(farm, namespace, scope);
        change.also = also;
        change.context = context;
        if (!grant_some(farm, &change, digests + at, MIN(step, count - at), error)) {
            drop_unrecorded(farm, digests + at, count - at);
            return false;
        }
        json_each (blob, change.added)
            bytes += store_footprint(json_int(blob, "size"));
    }
    return evictor_make_room(farm->evictor, bytes, error);
}

bool storage_grant(const Farm *farm, const char *namespace, const char *scope, const GPtrArray *digests, GError **error)
{
    return grant(farm, namespace, scope, (Words)digests->pdata, digests->len, NULL, NULL, error);
}

bool storage_grant_with(const Farm *farm, const char *namespace, const char *scope, const Digest *digest, DbWrite *also,
                        void *context, GError **error)
{
    return grant(farm, namespace, scope, WORDS(digest->hex), 1, also, context, error);
}

/* A loss of power can leave a recorded blob short or missing. */
static bool is_whole(const Farm *farm, const Digest *digest, const json_t *blob)
{
    return blob && (farm->bucket || store_size(farm->store, digest) == json_int(blob, "size"));
}

/* Noting every use would make each read a write. */
static bool is_worth_noting(const char *namespace, const json_t *blob)
{
    return json_int(blob, "used_at") < g_get_real_time() + hold_for(namespace) / 2 - G_TIME_SPAN_SECOND / 10;
}

/* On a full disk a use goes unnoted, and the read goes on. */
static void note_uses(const Farm *farm, Change *change)
{
    if (change->used->len > 0 || change->claimed->len > 0)
        db_write_lightly(farm->db, write_uses, change, NULL);
}

bool storage_size(const Farm *farm, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    g_autoptr(json_t) found = blobs_find(farm->db, namespace, WORDS(digest->hex), 1, error);
    const json_t *blob = json_object_get(found, digest->hex);
    *size = is_whole(farm, digest, blob) ? json_int(blob, "size") : -1;
    if (*size < 0 || !is_worth_noting(namespace, blob))
        return found;
    g_auto(Change) change = change_new(farm, namespace, NULL);
    if (hold_for(namespace))
        g_ptr_array_add(change.used, (char *)digest->hex);
    else
        evictor_note_use(farm->evictor, namespace, digest);
    note_uses(farm, &change);
    return true;
}

bool storage_fetch(const Farm *farm, const char *namespace, Words digests, size_t count, GError **error)
{
    return !farm->copies || copies_fetch(farm->copies, namespace, digests, count, INT64_MAX, error);
}

int storage_open(const Farm *farm, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    if (!storage_size(farm, namespace, digest, size, error))
        return -1;
    g_autoptr(GError) cause = NULL;
    int fd = -1;
    /* A damaged copy is dropped by the first try, and fetched anew by the second. */
    for (int tries = farm->bucket ? 2 : 1; *size >= 0 && fd < 0 && tries > 0 && !cause; tries--)
        if (storage_fetch(farm, namespace, WORDS(digest->hex), 1, &cause))
            fd = store_open_checked(farm->store, farm->memo, digest);
    if (cause && !error_is(cause, FARM_ERROR_INCOMPLETE))
        fail_with(error, &cause);
    else if (fd < 0)
        fail(error, FARM_ERROR_NOT_FOUND, "the farm has no blob %s", digest->hex);
    return fd;
}

GBytes *storage_read(const Farm *farm, const char *namespace, const Digest *digest, int64_t limit, GError **error)
{
    bool ready = storage_fetch(farm, namespace, WORDS(digest->hex), 1, error) &&
                 memory_budget_take(farm->budget, PARSED_FACTOR * MIN(store_size(farm->store, digest), limit), error);
    return ready ? store_read(farm->store, digest, limit, error) : NULL;
}

/* What is safer where it is needs no claim, which spares most lookups a write. */
static bool is_worth_claiming(const char *party, const json_t *blob)
{
    const char *holder = json_text(blob, "party");
    return party && holder && !g_str_equal(holder, party) && shares_rank(holder) <= shares_rank(party);
}

static bool find_missing(const Farm *farm, const char *namespace, const char *scope, Words digests, size_t count,
                         GPtrArray *missing, GError **error)
{
    g_autoptr(json_t) found = blobs_find(farm->db, namespace, digests, count, error);
    g_auto(Change) change = change_new(farm, namespace, scope);
    /* Other daemons, which come with a bucket, see only the uses that are written. */
    bool may_wait = !farm->bucket && !hold_for(namespace);
    for (size_t i = 0; found && i < count; i++) {
        Digest digest;
        const json_t *blob = json_object_get(found, digests[i]);
        if (!digest_parse(digests[i], &digest) || !is_whole(farm, &digest, blob))
            g_ptr_array_add(missing, g_strdup(digests[i]));
        else if (is_worth_noting(namespace, blob) && !(may_wait && evictor_note_use(farm->evictor, namespace, &digest)))
            g_ptr_array_add(change.used, (char *)digests[i]);
        if (is_worth_claiming(change.party, blob))
            g_ptr_array_add(change.claimed, (char *)digests[i]);
    }
    note_uses(farm, &change);
    return found;
}

GPtrArray *storage_missing(const Farm *farm, const char *namespace, const char *scope, const GPtrArray *digests,
                           GError **error)
{
    for (unsigned i = 0; i < digests->len; i++)
        if (!parse_item(digests, i, &(Digest){0}, error))
            return NULL;
    g_autoptr(GPtrArray) missing = text_list_new();
    for (unsigned at = 0; at < digests->len; at += BLOBS_PER_TRANSACTION)
        if (!find_missing(farm, namespace, scope, (Words)digests->pdata + at,
                          MIN(digests->len - at, BLOBS_PER_TRANSACTION), missing, error))
            return NULL;
    return g_steal_pointer(&missing);
}

bool storage_require(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = storage_missing(farm, namespace, NULL, digests, error);
    if (missing && missing->len > 0)
        return fail(error, FARM_ERROR_INCOMPLETE, "the farm lacks blob %s%s; upload what is missing and ask again",
                    (const char *)missing->pdata[0], missing->len > 1 ? " and others" : "");
    return missing;
}

typedef struct {
    const Farm *farm;
    const char *namespace;
} Reader;

static bool require_level(GPtrArray *digests, void *context, GError **error)
{
    const Reader *reader = context;
    return storage_require(reader->farm, reader->namespace, digests, error) &&
           storage_fetch(reader->farm, reader->namespace, (Words)digests->pdata, digests->len, error);
}

static bool afford_level(GPtrArray *digests, void *context, GError **error)
{
    const Farm *farm = ((const Reader *)context)->farm;
    if (!require_level(digests, context, error))
        return false;
    int64_t largest = 0;
    Digest digest;
    strv_each (hex, digests->pdata)
        if (digest_parse(hex, &digest))
            largest = MAX(largest, store_size(farm->store, &digest));
    return memory_budget_take(farm->budget, PARSED_FACTOR * MIN(largest, MAX_DIRECTORY_SIZE), error);
}

GPtrArray *storage_list_tree(const Farm *farm, const char *namespace, const Digest *root, GError **error)
{
    g_autoptr(GError) cause = NULL;
    Reader reader = {farm, namespace};
    int64_t bytes;
    g_autoptr(GPtrArray) listing = tree_weigh(farm->store, root, afford_level, &reader, &bytes, &cause) &&
                                           memory_budget_take(farm->budget, bytes, &cause)
                                       ? tree_list(farm->store, root, require_level, &reader, &cause)
                                       : NULL;
    if (!listing) {
        /* The store has dropped a damaged folder, so another upload mends it. */
        fail_as(error, error_is(cause, FARM_ERROR_CORRUPT) ? FARM_ERROR_INCOMPLETE : error_code(cause), &cause);
        return NULL;
    }
    g_autoptr(GPtrArray) files = tree_file_digests(listing);
    return storage_require(farm, namespace, files, error) ? g_steal_pointer(&listing) : NULL;
}
