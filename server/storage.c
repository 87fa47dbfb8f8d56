#include "server/storage.h"

#include "common/fs.h"
#include "server/db/blobs.h"
#include "server/upkeep/evictor.h"

/* How many blobs share a transaction: enough to be quick, and few enough to let other requests in between. */
#define BLOBS_PER_TRANSACTION 500
/* Long enough for the request that follows: the job after its upload, or the download after a hit. */
#define BUILD_HOLD (20 * G_TIME_SPAN_SECOND)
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

/* Adds the space that they take to `*bytes`. */
static bool record(const Farm *farm, const char *namespace, const GPtrArray *digests, int64_t *bytes, GError **error)
{
    for (unsigned i = 0; i < digests->len;) {
        g_autoptr(Transaction) transaction = db_begin(farm->db, error);
        if (!transaction)
            return false;
        for (unsigned end = MIN(digests->len, i + BLOBS_PER_TRANSACTION); i < end; i++) {
            Digest digest;
            if (!parse_item(digests, i, &digest, error))
                return false;
            int64_t size = store_size(farm->store, &digest);
            g_autoptr(json_t) known = bytes ? blobs_find(farm->db, namespace, &digest, error) : json_true();
            if (!known || (size >= 0 && !blobs_record(farm->db, namespace, &digest, size,
                                                      g_get_real_time() + hold_for(namespace), error)))
                return false;
            if (bytes && size >= 0 && json_is_null(known))
                *bytes += store_footprint(size);
        }
        if (!db_commit(transaction, error))
            return false;
    }
    return true;
}

/* Eviction finds only what is recorded. */
static void drop_if_unrecorded(const Farm *farm, const Digest *digest)
{
    bool known;
    if (blobs_is_known(farm->db, digest, &known, NULL) && !known)
        store_remove(farm->store, digest);
}

bool storage_grant(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error)
{
    int64_t bytes = 0;
    if (record(farm, namespace, digests, &bytes, error))
        return evictor_make_room(farm->evictor, bytes, error);
    for (unsigned i = 0; i < digests->len; i++) {
        Digest digest;
        if (parse_item(digests, i, &digest, NULL))
            drop_if_unrecorded(farm, &digest);
    }
    return false;
}

typedef struct {
    const char *namespace;
    const Digest *digest;
    int64_t size;
    DbWrite *also;
    void *context;
    bool is_new;
} Grant;

static bool write_grant(Db *db, void *context, GError **error)
{
    Grant *grant = context;
    g_autoptr(json_t) known = blobs_find(db, grant->namespace, grant->digest, error);
    grant->is_new = json_is_null(known);
    return known &&
           blobs_record(db, grant->namespace, grant->digest, grant->size,
                        g_get_real_time() + hold_for(grant->namespace), error) &&
           grant->also(db, grant->context, error);
}

bool storage_grant_with(const Farm *farm, const char *namespace, const Digest *digest, int64_t size, DbWrite *also,
                        void *context, GError **error)
{
    Grant grant = {namespace, digest, size, also, context};
    if (db_write_together(farm->db, write_grant, &grant, error))
        return evictor_make_room(farm->evictor, grant.is_new ? store_footprint(size) : 0, error);
    drop_if_unrecorded(farm, digest);
    return false;
}

/* Adds the blob to `used` where its last use is worth noting anew. Noting every one would make each read a write. */
static bool look_up(const Farm *farm, const char *namespace, const Digest *digest, int64_t *size, GPtrArray *used,
                    GError **error)
{
    g_autoptr(json_t) blob = blobs_find(farm->db, namespace, digest, error);
    /* A loss of power can leave a recorded blob short or missing. */
    *size =
        json_is_object(blob) && store_size(farm->store, digest) == json_int(blob, "size") ? json_int(blob, "size") : -1;
    if (*size >= 0 && json_int(blob, "used_at") < g_get_real_time() + hold_for(namespace) / 2 - G_TIME_SPAN_SECOND / 10)
        g_ptr_array_add(used, g_strdup(digest->hex));
    return blob;
}

/* On a full disk a use goes unnoted, and the read goes on. */
static void note_uses(const Farm *farm, const char *namespace, const GPtrArray *used)
{
    record(farm, namespace, used, NULL, NULL);
}

typedef struct {
    const Farm *farm;
    const char *namespace;
    const Digest *digest;
} Use;

static bool write_use(Db *db, void *context, GError **error)
{
    const Use *use = context;
    int64_t size = store_size(use->farm->store, use->digest);
    return size < 0 ||
           blobs_record(db, use->namespace, use->digest, size, g_get_real_time() + hold_for(use->namespace), error);
}

bool storage_size(const Farm *farm, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    g_autoptr(GPtrArray) used = text_list_new();
    bool looked = look_up(farm, namespace, digest, size, used, error);
    if (used->len > 0)
        db_write_together(farm->db, write_use, &(Use){farm, namespace, digest}, NULL);
    return looked;
}

int storage_open(const Farm *farm, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    if (!storage_size(farm, namespace, digest, size, error))
        return -1;
    int fd = *size < 0 ? -1 : store_open_checked(farm->store, farm->memo, digest);
    if (fd < 0)
        fail(error, FARM_ERROR_NOT_FOUND, "the farm has no blob %s", digest->hex);
    return fd;
}

GPtrArray *storage_missing(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = text_list_new();
    g_autoptr(GPtrArray) used = text_list_new();
    for (unsigned i = 0; i < digests->len; i++) {
        Digest digest;
        int64_t size;
        if (!parse_item(digests, i, &digest, error) || !look_up(farm, namespace, &digest, &size, used, error))
            return NULL;
        if (size < 0)
            g_ptr_array_add(missing, g_strdup(digest.hex));
    }
    note_uses(farm, namespace, used);
    return g_steal_pointer(&missing);
}

bool storage_require(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = storage_missing(farm, namespace, digests, error);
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
    return storage_require(reader->farm, reader->namespace, digests, error);
}

GPtrArray *storage_list_tree(const Farm *farm, const char *namespace, const Digest *root, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(GPtrArray) listing = tree_list(farm->store, root, require_level, &(Reader){farm, namespace}, &cause);
    if (!listing) {
        /* The store has dropped a damaged folder, so another upload mends it. */
        fail_as(error, error_is(cause, FARM_ERROR_CORRUPT) ? FARM_ERROR_INCOMPLETE : error_code(cause), &cause);
        return NULL;
    }
    g_autoptr(GPtrArray) files = tree_file_digests(listing);
    return storage_require(farm, namespace, files, error) ? g_steal_pointer(&listing) : NULL;
}
