#include "server/ci_cache/entries.h"

#include "common/base/fs.h"

#include <unistd.h>

static char *lookup_name(const Shelf *shelf, const char *key)
{
    return g_strconcat(shelf->user.namespace, "/", shelf->tool, "/", key, NULL);
}

static void forget(const Shelf *shelf, const char *key)
{
    g_autofree char *name = lookup_name(shelf, key);
    lookup_cache_forget(shelf->lookups, name);
}

typedef struct {
    const CacheUser *user;
    NewEntry entry;
} Put;

static bool record_entry(Db *db, void *context, GError **error)
{
    const Put *put = context;
    return cache_put(db, put->user, &put->entry, error);
}

bool entries_put(const Shelf *shelf, const char *key, const Digest *digest, int64_t size, GError **error)
{
    g_autofree char *namespace = storage_cache_of(shelf->user.namespace);
    Put put = {&shelf->user, {shelf->tool, key, *digest, size}};
    bool stored = storage_grant_with(shelf->storage, namespace, shelf->user.scope, WORDS(digest->hex), 1, record_entry,
                                     &put, error);
    forget(shelf, key);
    return stored;
}

bool entries_delete(const Shelf *shelf, const char *key, GError **error)
{
    bool deleted = rows_discard(cache_delete(shelf->storage->db, &shelf->user, shelf->tool, key, error));
    forget(shelf, key);
    return deleted;
}

/* An entry's file, as it was when it was last found intact. */
typedef struct {
    Digest digest;
    int64_t size, changed_at;
} Checked;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Checked, shape_unref)
static const Shape checked_shape = {"a checked file", sizeof(Checked), (const Member[]){{0}}};

static void remember(const Shelf *shelf, const char *key, int64_t mark, const Digest *digest, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return;
    g_autofree char *name = lookup_name(shelf, key);
    g_autoptr(Checked) seen = shape_new(&checked_shape);
    *seen = (Checked){*digest, status.st_size, fs_nanoseconds(status.st_ctim)};
    lookup_cache_put(shelf->lookups, name, shelf->user.scope, mark, seen);
}

int entries_reopen(const Shelf *shelf, const char *key, int64_t *size)
{
    g_autofree char *name = lookup_name(shelf, key);
    /* See db_notice_others(). */
    int64_t life = db_is_embedded(shelf->storage->db) ? G_TIME_SPAN_DAY : LOOKUP_SHORT_LIFE;
    g_autoptr(Checked) seen = lookup_cache_get(shelf->lookups, name, shelf->user.scope, life);
    if (!seen)
        return -1;
    auto_fd int fd = store_open_blob(shelf->storage->store, &seen->digest, NULL);
    struct stat status;
    *size = seen->size;
    bool same = fd >= 0 && fstat(fd, &status) == 0 && status.st_size == *size &&
                fs_nanoseconds(status.st_ctim) == seen->changed_at;
    g_autofree char *namespace = storage_cache_of(shelf->user.namespace);
    return same && evictor_note_use(shelf->storage->evictor, namespace, &seen->digest) ? g_steal_fd(&fd) : -1;
}

bool entries_miss(const Shelf *shelf, const char *key, GError **error)
{
    return fail(error, FARM_ERROR_NOT_FOUND, "the cache has no %s entry '%s'", shelf->tool, key);
}

GBytes *entries_peek(const Shelf *shelf, const char *key, int64_t most, bool *absent)
{
    int64_t mark = g_get_monotonic_time();
    g_autoptr(json_t) row = cache_peek(shelf->storage->db, &shelf->user, shelf->tool, key);
    *absent = json_is_null(row);
    size_t size = (size_t)json_int(row, "size");
    Digest digest;
    auto_fd int fd = digest_parse(json_text(row, "digest"), &digest) && (int64_t)size <= most
                         ? store_open_blob(shelf->storage->store, &digest, NULL)
                         : -1;
    g_autofree char *data = fd < 0 ? NULL : g_malloc(size + 1);
    if (!data || pread(fd, data, size + 1, 0) != (ssize_t)size || !g_str_equal(digest_of(data, size).hex, digest.hex))
        return NULL;
    g_autofree char *namespace = storage_cache_of(shelf->user.namespace);
    evictor_note_use(shelf->storage->evictor, namespace, &digest);
    remember(shelf, key, mark, &digest, fd);
    return g_bytes_new_take(g_steal_pointer(&data), size);
}

int entries_open(const Shelf *shelf, const char *key, EntryCheck *check, int64_t *size, GError **error)
{
    int64_t mark = g_get_monotonic_time();
    g_autofree char *namespace = storage_cache_of(shelf->user.namespace);
    g_autoptr(json_t) rows = cache_find(shelf->storage->db, &shelf->user, shelf->tool, key, error);
    json_each (row, rows) {
        Digest digest;
        g_autoptr(GError) cause = NULL;
        auto_fd int fd = json_digest(row, "digest", &digest, &cause)
                             ? storage_open(shelf->storage, namespace, &digest, size, &cause)
                             : -1;
        bool whole = fd >= 0;
        if (!whole && !error_is(cause, FARM_ERROR_NOT_FOUND)) {
            fail_with(error, &cause);
            return -1;
        }
        if (whole && check && !check(shelf, fd, &whole, error))
            return -1;
        if (whole && !check)
            remember(shelf, key, mark, &digest, fd);
        if (whole)
            return g_steal_fd(&fd);
    }
    if (rows)
        entries_miss(shelf, key, error);
    return -1;
}

bool entries_has(const Shelf *shelf, const char *key, bool *found, GError **error)
{
    g_autofree char *namespace = storage_cache_of(shelf->user.namespace);
    g_autoptr(json_t) rows = cache_find(shelf->storage->db, &shelf->user, shelf->tool, key, error);
    int64_t size = -1;
    json_each (row, rows) {
        Digest digest;
        if (size < 0 && (!json_digest(row, "digest", &digest, error) ||
                         !storage_size(shelf->storage, namespace, &digest, &size, error)))
            return false;
    }
    *found = size >= 0;
    return rows;
}
