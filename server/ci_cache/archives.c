#include "server/ci_cache/archives.h"

#include "common/base/bounds.h"
#include "common/content/archive_index.h"

#include <string.h>

#define MAX_CANDIDATES 100
#define CHUNKS_PER_LOOKUP 512

/* A restore asks for its chunks just after its lookup has found them all. */
#define FOUND_TIME (2 * G_TIME_SPAN_SECOND)

struct Archives {
    const Storage *storage;
    GMutex lock;
    /* The archive that was last found whole. It serves one fetch, so that a client that tries again has it checked. */
    char *found; /* its index and its namespace */
    int64_t found_at;
    GPtrArray *chunks;
};

Archives *archives_new(const Storage *storage)
{
    Archives *archives = g_memdup2(&(Archives){storage}, sizeof(Archives));
    g_mutex_init(&archives->lock);
    return archives;
}

void archives_free(Archives *archives)
{
    g_clear_pointer(&archives->chunks, g_ptr_array_unref);
    g_free(archives->found);
    g_mutex_clear(&archives->lock);
    g_free(archives);
}

/* Leaves `chunks`, which may be NULL, and gives what was left before if that is of the same archive and new enough. */
static GPtrArray *swap_found(Archives *archives, const CacheUser *user, const Digest *index, GPtrArray *chunks)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&archives->lock);
    g_autofree char *earlier = archives->found;
    g_autoptr(GPtrArray) left = archives->chunks;
    int64_t now = g_get_monotonic_time(), age = now - archives->found_at;
    archives->found = g_strconcat(index->hex, user->namespace, NULL);
    archives->found_at = now;
    archives->chunks = chunks;
    return age < FOUND_TIME && g_strcmp0(earlier, archives->found) == 0 ? g_steal_pointer(&left) : NULL;
}

bool archives_receive(Archives *archives, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    return storage_grant(archives->storage, namespace, user->scope, digests, error) &&
           cache_hold_chunks(archives->storage->db, user, digests, NULL, 0, error);
}

GPtrArray *archives_missing(Archives *archives, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = text_list_new();
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (unsigned at = 0; at < digests->len; at += CHUNKS_PER_LOOKUP) {
        Words some = (Words)digests->pdata + at;
        unsigned count = MIN(digests->len - at, CHUNKS_PER_LOOKUP);
        g_autoptr(json_t) held = cache_find_chunks(archives->storage->db, user, some, count, error);
        if (!held)
            return NULL;
        for (unsigned i = 0; i < count; i++)
            if (json_object_get(held, some[i]))
                g_ptr_array_add(known, (char *)some[i]);
            else
                g_ptr_array_add(missing, g_strdup(some[i]));
    }
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GPtrArray) evicted = storage_missing(archives->storage, namespace, user->scope, known, error);
    text_list_extend(missing, evicted ? text_list_words(evicted) : NULL);
    return evicted ? g_steal_pointer(&missing) : NULL;
}

static GPtrArray *alone(const Digest *digest)
{
    GPtrArray *list = text_list_new();
    g_ptr_array_add(list, g_strdup(digest->hex));
    return list;
}

/* Sets `*size` to that of the files. */
static GPtrArray *read_chunks(Archives *archives, const CacheUser *user, const Digest *index, int64_t *size,
                              GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) text = storage_read(archives->storage, namespace, index, MAX_DIRECTORY_SIZE, &cause);
    g_autoptr(GArray) items = text ? archive_index_parse(text, &cause) : NULL;
    if (!items) {
        bool gone = error_is(cause, FARM_ERROR_CORRUPT) || error_is(cause, FARM_ERROR_NOT_FOUND);
        return fail_as_null(error, gone ? FARM_ERROR_INCOMPLETE : error_code(cause), &cause);
    }
    *size = 0;
    for (unsigned i = 0; i < items->len; i++)
        *size = MIN(*size + g_array_index(items, ArchiveItem, i).size, INT64_MAX / 2);
    return archive_index_chunks(items);
}

static bool require(Archives *archives, const CacheUser *user, const GPtrArray *digests, GError **error)
{
    g_autoptr(GPtrArray) missing = archives_missing(archives, user, digests, error);
    if (missing && missing->len > 0)
        return fail(error, FARM_ERROR_INCOMPLETE, "the cache lacks blob %s%s; upload what is missing and ask again",
                    (const char *)missing->pdata[0], missing->len > 1 ? " and others" : "");
    return missing;
}

/* Here and below the index is used first, so that eviction takes it before its chunks. Those are sorted, since a
 * large index of the database is several times quicker to go through in its own order. */
bool archives_commit(Archives *archives, const CacheUser *user, const char *key, const Digest *index, GError **error)
{
    g_autoptr(GPtrArray) first = alone(index);
    NewEntry entry = {ARCHIVE_TOOL, key, *index};
    g_autoptr(GPtrArray) chunks =
        require(archives, user, first, error) ? read_chunks(archives, user, index, &entry.size, error) : NULL;
    if (!chunks)
        return false;
    g_ptr_array_sort(chunks, text_compare);
    /* A lookup notes no use of a chunk that has just arrived, which would leave it older than its index. */
    int64_t after_index = g_get_real_time();
    return require(archives, user, chunks, error) &&
           cache_hold_chunks(archives->storage->db, user, first, index->hex, 0, error) &&
           cache_hold_chunks(archives->storage->db, user, chunks, index->hex, after_index, error) &&
           cache_put(archives->storage->db, user, &entry, error);
}

static bool fail_if_evicted(GError **cause, GError **error)
{
    return error_is(*cause, FARM_ERROR_INCOMPLETE)
               ? fail(error, FARM_ERROR_NOT_FOUND, "a part of the entry has been evicted; save it again")
               : fail_with(error, cause);
}

static bool check_present(Archives *archives, const CacheUser *user, const GPtrArray *blobs, GError **error)
{
    g_autofree char *namespace = storage_cache_of(user->namespace);
    g_autoptr(GPtrArray) sorted = text_sorted((Words)blobs->pdata, blobs->len);
    g_autoptr(GError) cause = NULL;
    return storage_require(archives->storage, namespace, sorted, &cause) || fail_if_evicted(&cause, error);
}

/* What `wanted` marks among the index's chunks; with NULL, all of them. */
static GPtrArray *present_chunks(Archives *archives, const CacheUser *user, const Digest *index, const char *wanted,
                                 GError **error)
{
    int64_t size;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GPtrArray) chunks = wanted ? swap_found(archives, user, index, NULL) : NULL;
    bool checked = chunks;
    if (!checked)
        chunks = read_chunks(archives, user, index, &size, &cause);
    if (!chunks) {
        fail_if_evicted(&cause, error);
        return NULL;
    }
    if (wanted && (strlen(wanted) != chunks->len || wanted[strspn(wanted, "01")]))
        return fail_null(error, FARM_ERROR_INVALID, "'wanted' must hold a 0 or a 1 for each of the %u chunks",
                         chunks->len);
    g_autoptr(GPtrArray) chosen = text_list_new();
    for (unsigned i = 0; i < chunks->len; i++)
        if (!wanted || wanted[i] == '1')
            g_ptr_array_add(chosen, g_steal_pointer(&chunks->pdata[i]));
    return checked || check_present(archives, user, chosen, error) ? g_steal_pointer(&chosen) : NULL;
}

static bool check_whole(Archives *archives, const CacheUser *user, const Digest *index, GError **error)
{
    g_autoptr(GPtrArray) first = alone(index);
    GPtrArray *chunks =
        check_present(archives, user, first, error) ? present_chunks(archives, user, index, NULL, error) : NULL;
    g_autoptr(GPtrArray) displaced G_GNUC_UNUSED = swap_found(archives, user, index, chunks);
    return chunks;
}

json_t *archives_find(Archives *archives, const CacheUser *user, const char *prefix, bool exact, GError **error)
{
    g_autoptr(json_t) rows = cache_archives(archives->storage->db, user, prefix, exact, MAX_CANDIDATES, error);
    json_each (row, rows) {
        Digest index;
        g_autoptr(GError) cause = NULL;
        if (json_digest(row, "digest", &index, &cause) && check_whole(archives, user, &index, &cause))
            return json_incref(row);
        if (!error_is(cause, FARM_ERROR_NOT_FOUND))
            return fail_with_null(error, &cause);
    }
    return rows ? json_null() : NULL;
}

GPtrArray *archives_blobs(Archives *archives, const CacheUser *user, const Digest *index, const char *wanted,
                          GError **error)
{
    g_autoptr(json_t) archive = cache_archive_of(archives->storage->db, user, index, error);
    if (json_is_null(archive))
        fail(error, FARM_ERROR_NOT_FOUND, "no entry that you may read has the listing %s", index->hex);
    if (!json_is_object(archive))
        return NULL;
    if (wanted)
        return present_chunks(archives, user, index, wanted, error);
    g_autoptr(GPtrArray) first = alone(index);
    return check_present(archives, user, first, error) ? g_steal_pointer(&first) : NULL;
}
