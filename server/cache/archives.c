#include "server/cache/archives.h"

#include "common/base/bounds.h"
#include "common/content/archive_index.h"
#include "server/storage.h"

#include <string.h>

#define MAX_CANDIDATES 100
#define CHUNKS_PER_LOOKUP 512

bool archives_receive(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    return storage_grant(farm, namespace, user->scope, digests, error) &&
           cache_hold_chunks(farm->db, user, digests, NULL, error);
}

GPtrArray *archives_missing(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = text_list_new();
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (unsigned at = 0; at < digests->len; at += CHUNKS_PER_LOOKUP) {
        Words some = (Words)digests->pdata + at;
        unsigned count = MIN(digests->len - at, CHUNKS_PER_LOOKUP);
        g_autoptr(json_t) held = cache_find_chunks(farm->db, user, some, count, error);
        if (!held)
            return NULL;
        for (unsigned i = 0; i < count; i++)
            if (json_object_get(held, some[i]))
                g_ptr_array_add(known, (char *)some[i]);
            else
                g_ptr_array_add(missing, g_strdup(some[i]));
    }
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GPtrArray) evicted = storage_missing(farm, namespace, user->scope, known, error);
    strv_each (digest, evicted ? evicted->pdata : NULL)
        g_ptr_array_add(missing, g_strdup(digest));
    return evicted ? g_steal_pointer(&missing) : NULL;
}

static GPtrArray *alone(const Digest *digest)
{
    GPtrArray *list = text_list_new();
    g_ptr_array_add(list, g_strdup(digest->hex));
    return list;
}

/* Sets `*size` to that of the files. */
static GPtrArray *read_chunks(const Farm *farm, const CacheUser *user, const Digest *listing, int64_t *size,
                              GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) text = storage_read(farm, namespace, listing, MAX_DIRECTORY_SIZE, &cause);
    g_autoptr(GArray) items = text ? archive_index_parse(text, &cause) : NULL;
    if (!items) {
        bool gone = error_is(cause, FARM_ERROR_CORRUPT) || error_is(cause, FARM_ERROR_NOT_FOUND);
        fail_as(error, gone ? FARM_ERROR_INCOMPLETE : error_code(cause), &cause);
        return NULL;
    }
    *size = 0;
    for (unsigned i = 0; i < items->len; i++)
        *size = MIN(*size + g_array_index(items, ArchiveItem, i).size, INT64_MAX / 2);
    return archive_index_chunks(items);
}

static bool require(const Farm *farm, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = archives_missing(farm, user, digests, error);
    if (missing && missing->len > 0)
        return fail(error, FARM_ERROR_INCOMPLETE, "the cache lacks blob %s%s; upload what is missing and ask again",
                    (const char *)missing->pdata[0], missing->len > 1 ? " and others" : "");
    return missing;
}

/* Here and below the listing is used first, so that eviction takes it before its chunks. Those are sorted, since a
 * large index is several times quicker to go through in its own order. */
bool archives_commit(const Farm *farm, const CacheUser *user, const char *key, const Digest *listing, GError **error)
{
    g_autoptr(GPtrArray) first = alone(listing);
    NewEntry entry = {ARCHIVE_TOOL, key, *listing};
    g_autoptr(GPtrArray) chunks =
        require(farm, user, first, error) ? read_chunks(farm, user, listing, &entry.size, error) : NULL;
    if (!chunks)
        return false;
    g_ptr_array_sort(chunks, text_compare);
    return require(farm, user, chunks, error) && cache_hold_chunks(farm->db, user, first, listing->hex, error) &&
           cache_hold_chunks(farm->db, user, chunks, listing->hex, error) && cache_put(farm->db, user, &entry, error);
}

static bool fail_if_evicted(GError **cause, GError **error)
{
    return error_is(*cause, FARM_ERROR_INCOMPLETE)
               ? fail(error, FARM_ERROR_NOT_FOUND, "a part of the entry has been evicted; save it again")
               : fail_with(error, cause);
}

static bool check_present(const Farm *farm, const CacheUser *user, const GPtrArray *blobs, GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GPtrArray) sorted = text_sorted((Words)blobs->pdata, blobs->len);
    g_autoptr(GError) cause = NULL;
    return storage_require(farm, namespace, sorted, &cause) || fail_if_evicted(&cause, error);
}

/* What `wanted` marks among the listing's chunks; with NULL, all of them. */
static GPtrArray *present_chunks(const Farm *farm, const CacheUser *user, const Digest *listing, const char *wanted,
                                 GError **error)
{
    int64_t size;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GPtrArray) chunks = read_chunks(farm, user, listing, &size, &cause);
    if (!chunks) {
        fail_if_evicted(&cause, error);
        return NULL;
    }
    if (wanted && (strlen(wanted) != chunks->len || wanted[strspn(wanted, "01")])) {
        fail(error, FARM_ERROR_INVALID, "'wanted' must hold a 0 or a 1 for each of the %u chunks", chunks->len);
        return NULL;
    }
    g_autoptr(GPtrArray) chosen = text_list_new();
    for (unsigned i = 0; i < chunks->len; i++)
        if (!wanted || wanted[i] == '1')
            g_ptr_array_add(chosen, g_steal_pointer(&chunks->pdata[i]));
    return check_present(farm, user, chosen, error) ? g_steal_pointer(&chosen) : NULL;
}

static bool check_whole(const Farm *farm, const CacheUser *user, const Digest *listing, GError **error)
{
    g_autoptr(GPtrArray) first = alone(listing);
    g_autoptr(GPtrArray) chunks =
        check_present(farm, user, first, error) ? present_chunks(farm, user, listing, NULL, error) : NULL;
    return chunks;
}

json_t *archives_find(const Farm *farm, const CacheUser *user, const char *prefix, bool exact, GError **error)
{
    g_autoptr(json_t) rows = cache_archives(farm->db, user, prefix, exact, MAX_CANDIDATES, error);
    json_each (row, rows) {
        Digest listing;
        g_autoptr(GError) cause = NULL;
        if (json_digest(row, "digest", &listing, &cause) && check_whole(farm, user, &listing, &cause))
            return json_incref(row);
        if (!error_is(cause, FARM_ERROR_NOT_FOUND)) {
            fail_with(error, &cause);
            return NULL;
        }
    }
    return rows ? json_null() : NULL;
}

GPtrArray *archives_blobs(const Farm *farm, const CacheUser *user, const Digest *listing, const char *wanted,
                          GError **error)
{
    g_autoptr(json_t) archive = cache_archive_of(farm->db, user, listing, error);
    if (json_is_null(archive))
        fail(error, FARM_ERROR_NOT_FOUND, "no entry that you may read has the listing %s", listing->hex);
    if (!json_is_object(archive))
        return NULL;
    if (wanted)
        return present_chunks(farm, user, listing, wanted, error);
    g_autoptr(GPtrArray) first = alone(listing);
    return check_present(farm, user, first, error) ? g_steal_pointer(&first) : NULL;
}
