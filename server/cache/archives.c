#include "server/cache/archives.h"

#include "common/bounds.h"
#include "common/listing.h"
#include "server/storage.h"

#define MAX_CANDIDATES 100

bool archives_receive(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    return storage_grant(farm, namespace, digests, error) && cache_hold_chunks(farm->db, user, digests, NULL, error);
}

GPtrArray *archives_missing(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = text_list_new();
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    g_autoptr(json_t) held = cache_find_chunks(farm->db, user, (Words)digests->pdata, digests->len, error);
    if (!held)
        return NULL;
    strv_each (digest, digests->pdata) {
        if (!json_object_get(held, digest))
            g_ptr_array_add(missing, g_strdup(digest));
        else
            g_ptr_array_add(known, (char *)digest);
    }
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GPtrArray) evicted = storage_missing(farm, namespace, known, error);
    strv_each (digest, evicted ? evicted->pdata : NULL)
        g_ptr_array_add(missing, g_strdup(digest));
    return evicted ? g_steal_pointer(&missing) : NULL;
}

/* The listing comes first, so that eviction takes it before its chunks. Sets `*size` to that of the files. */
static GPtrArray *read_blobs(const Farm *farm, const CacheUser *user, const Digest *listing, int64_t *size,
                             GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) text = storage_read(farm, namespace, listing, MAX_DIRECTORY_SIZE, &cause);
    g_autoptr(GArray) items = text ? listing_parse(text, &cause) : NULL;
    if (!items) {
        bool gone = error_is(cause, FARM_ERROR_CORRUPT) || error_is(cause, FARM_ERROR_NOT_FOUND);
        fail_as(error, gone ? FARM_ERROR_INCOMPLETE : error_code(cause), &cause);
        return NULL;
    }
    *size = 0;
    for (unsigned i = 0; i < items->len; i++)
        *size = MIN(*size + g_array_index(items, Listed, i).size, INT64_MAX / 2);
    GPtrArray *blobs = listing_chunks(items);
    g_ptr_array_insert(blobs, 0, g_strdup(listing->hex));
    return blobs;
}

static bool require(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = archives_missing(farm, user, digests, error);
    if (missing && missing->len > 0)
        return fail(error, FARM_ERROR_INCOMPLETE, "the cache lacks blob %s%s; upload what is missing and ask again",
                    (const char *)missing->pdata[0], missing->len > 1 ? " and others" : "");
    return missing;
}

bool archives_commit(const Farm *farm, const CacheUser *user, const char *key, const Digest *listing, GError **error)
{
    g_autoptr(GPtrArray) alone = text_list_new();
    g_ptr_array_add(alone, g_strdup(listing->hex));
    NewEntry entry = {ARCHIVE_TOOL, key, *listing};
    g_autoptr(GPtrArray) blobs =
        require(farm, user, alone, error) ? read_blobs(farm, user, listing, &entry.size, error) : NULL;
    return blobs && require(farm, user, blobs, error) &&
           cache_hold_chunks(farm->db, user, blobs, listing->hex, error) && cache_put(farm->db, user, &entry, error);
}

static bool fail_if_evicted(GError **cause, GError **error)
{
    return error_is(*cause, FARM_ERROR_INCOMPLETE)
               ? fail(error, FARM_ERROR_NOT_FOUND, "a part of the entry has been evicted; save it again")
               : fail_with(error, cause);
}

static GPtrArray *entry_blobs(const Farm *farm, const CacheUser *user, const Digest *listing, GError **error)
{
    int64_t size;
    g_autoptr(GError) cause = NULL;
    GPtrArray *blobs = read_blobs(farm, user, listing, &size, &cause);
    if (!blobs)
        fail_if_evicted(&cause, error);
    return blobs;
}

bool archives_check_present(const Farm *farm, const CacheUser *user, const GPtrArray *blobs, GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GError) cause = NULL;
    return storage_require(farm, namespace, blobs, &cause) || fail_if_evicted(&cause, error);
}

json_t *archives_find(const Farm *farm, const CacheUser *user, const char *prefix, bool exact, GError **error)
{
    g_autoptr(json_t) rows = cache_archives(farm->db, user, prefix, exact, MAX_CANDIDATES, error);
    json_each (row, rows) {
        Digest listing;
        g_autoptr(GError) cause = NULL;
        g_autoptr(GPtrArray) blobs =
            json_digest(row, "digest", &listing, &cause) ? entry_blobs(farm, user, &listing, &cause) : NULL;
        if (blobs && archives_check_present(farm, user, blobs, &cause))
            return json_incref(row);
        if (!error_is(cause, FARM_ERROR_NOT_FOUND)) {
            fail_with(error, &cause);
            return NULL;
        }
    }
    return rows ? json_null() : NULL;
}

GPtrArray *archives_blobs(const Farm *farm, const CacheUser *user, const Digest *listing, GError **error)
{
    g_autoptr(json_t) archive = cache_archive_of(farm->db, user, listing, error);
    if (json_is_null(archive))
        fail(error, FARM_ERROR_NOT_FOUND, "no entry that you may read has the listing %s", listing->hex);
    return json_is_object(archive) ? entry_blobs(farm, user, listing, error) : NULL;
}
