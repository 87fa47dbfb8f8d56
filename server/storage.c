#include "server/storage.h"

#include "server/db/blobs.h"

/* How many blobs share a transaction: enough to be quick, and few enough to let other requests in between. */
#define BLOBS_PER_TRANSACTION 500

typedef bool (*BlobVisitor)(const Farm *farm, const char *namespace, const Digest *digest, GPtrArray *found,
                            GError **error);

static bool visit_blobs(const Farm *farm, const char *namespace, const GPtrArray *digests, BlobVisitor visit,
                        GPtrArray *found, GError **error)
{
    for (unsigned i = 0; i < digests->len;) {
        g_autoptr(Transaction) transaction = db_begin(farm->db, error);
        if (!transaction)
            return false;
        for (unsigned end = MIN(digests->len, i + BLOBS_PER_TRANSACTION); i < end; i++) {
            Digest digest;
            if (!digest_parse(digests->pdata[i], &digest))
                return fail(error, FARM_ERROR_INVALID, "item %u is not a SHA-256 digest in lower-case hex", i + 1);
            if (!visit(farm, namespace, &digest, found, error))
                return false;
        }
        if (!db_commit(transaction, error))
            return false;
    }
    return true;
}

static bool grant_blob(const Farm *farm, const char *namespace, const Digest *digest, GPtrArray *found G_GNUC_UNUSED,
                       GError **error)
{
    int64_t size = store_size(farm->store, digest);
    return size < 0 || blobs_record(farm->db, namespace, digest, size, error);
}

bool storage_grant(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error)
{
    return visit_blobs(farm, namespace, digests, grant_blob, NULL, error);
}

bool storage_size(const Farm *farm, const char *namespace, const Digest *digest, int64_t *size, GError **error)
{
    if (!blobs_use(farm->db, namespace, digest, size, error))
        return false;
    /* A loss of power can leave a recorded blob short or missing. */
    if (*size >= 0 && store_size(farm->store, digest) != *size)
        *size = -1;
    return true;
}

static bool note_if_missing(const Farm *farm, const char *namespace, const Digest *digest, GPtrArray *missing,
                            GError **error)
{
    int64_t size;
    if (!storage_size(farm, namespace, digest, &size, error))
        return false;
    if (size < 0)
        g_ptr_array_add(missing, g_strdup(digest->hex));
    return true;
}

GPtrArray *storage_missing(const Farm *farm, const char *namespace, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = text_list_new();
    return visit_blobs(farm, namespace, digests, note_if_missing, missing, error) ? g_steal_pointer(&missing) : NULL;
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
