#include "client/launcher/local_cache.h"

#include "client/launcher/stats.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/trim.h"

#include <string.h>
#include <unistd.h>

#define DEFAULT_SIZE (5 * GIB)
#define RECORDS_PER_COMMAND 16
#define BLOCK (4 * KIB)

struct LocalCache {
    char *folder;
    char *blobs;
    char *commands; /* NULL where nothing is kept */
    int64_t size;
    Digest epoch;
    int64_t added;
    Store *store;
    int lock;            /* on `blobs`, where nothing is kept */
    GPtrArray *arrivals; /* what must then be removed */
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalCache, local_cache_free)

/* Making and removing folders would take a third of a hit's time, so each launcher borrows one that no other is using.
 * The lock file is not empty while the folder may hold blobs. */
static bool borrow_folder(LocalCache *cache, GError **error)
{
    g_autofree char *parent = g_build_filename(cache->folder, "passing", NULL);
    auto_fd int made = fs_make_folder(parent, 0700, error);
    for (unsigned number = 0; made >= 0; number++) {
        g_autofree char *lock = g_strdup_printf("%s/%u.lock", parent, number);
        g_autoptr(GError) cause = NULL;
        cache->lock = fs_lock(lock, &cause);
        if (cache->lock >= 0) {
            cache->blobs = path_strip_extension(lock);
            bool left_by_a_crash = lseek(cache->lock, 0, SEEK_END) > 0;
            return left_by_a_crash ? fs_remove(AT_FDCWD, cache->blobs, error)
                                   : ftruncate(cache->lock, 1) == 0 || fail_errno(error, "cannot write '%s'", lock);
        }
        if (!error_is(cause, FARM_ERROR_CONFLICT))
            return fail_with(error, &cause);
    }
    return false;
}

static void return_folder(LocalCache *cache)
{
    Digest digest;
    strv_each (hex, cache->arrivals->pdata)
        if (digest_parse(hex, &digest))
            store_remove(cache->store, &digest);
    int emptied G_GNUC_UNUSED = ftruncate(cache->lock, 0);
}

LocalCache *local_cache_open(const char *folder, bool keeps, GError **error)
{
    g_autoptr(LocalCache) cache = g_new(LocalCache, 1);
    *cache = (LocalCache){g_strdup(folder),
                          keeps ? g_build_filename(folder, "blobs", NULL) : NULL,
                          keeps ? g_build_filename(folder, "commands", NULL) : NULL,
                          DEFAULT_SIZE,
                          .lock = -1,
                          .arrivals = text_list_new()};
    if (!keeps && !borrow_folder(cache, error))
        return NULL;
    const char *size = g_getenv("ACCELFARM_CACHE_SIZE");
    if (size && *size && !text_parse_size(size, &cache->size, error)) {
        g_prefix_error(error, "ACCELFARM_CACHE_SIZE: ");
        return NULL;
    }
    cache->store = store_open(cache->blobs, error);
    return cache->store ? g_steal_pointer(&cache) : NULL;
}

/* The count of bytes only grows between trims, so it may be too high but never too low. */
static void make_room(const LocalCache *cache)
{
    if (stats_add(cache->folder, STATS_CACHE_BYTES, cache->added) <= cache->size)
        return;
    g_autofree char *lock_path = g_build_filename(cache->folder, "trim.lock", NULL);
    auto_fd int lock = fs_lock(lock_path, NULL);
    if (lock < 0)
        return;
    int64_t counted = stats_add(cache->folder, STATS_CACHE_BYTES, 0);
    stats_add(cache->folder, STATS_CACHE_BYTES,
              trim_folders(WORDS(cache->blobs, cache->commands), cache->size / 5 * 4) - counted);
}

void local_cache_free(LocalCache *cache)
{
    if (cache->store && !cache->commands)
        return_folder(cache);
    else if (cache->added > 0)
        make_room(cache);
    g_clear_pointer(&cache->store, store_free);
    g_ptr_array_unref(cache->arrivals);
    fd_close(&cache->lock);
    g_free(cache->folder);
    g_free(cache->blobs);
    g_free(cache->commands);
    g_free(cache);
}

Store *local_cache_store(const LocalCache *cache)
{
    return cache->store;
}

void local_cache_set_epoch(LocalCache *cache, Digest epoch)
{
    cache->epoch = epoch;
}

static char *list_path(const LocalCache *cache, const Digest *key)
{
    g_autofree char *both = g_strconcat(cache->epoch.hex, key->hex, NULL);
    Digest name = digest_of(both, strlen(both));
    return g_strdup_printf("%s/%.2s/%s", cache->commands, name.hex, name.hex);
}

GPtrArray *local_cache_find(const LocalCache *cache, const Digest *key)
{
    GPtrArray *records = text_list_new();
    g_autofree char *path = cache->commands ? list_path(cache, key) : NULL;
    g_autoptr(GBytes) list = path ? fs_read_file(AT_FDCWD, path, RECORDS_PER_COMMAND * DIGEST_LENGTH, NULL) : NULL;
    for (size_t at = 0; list && at + DIGEST_LENGTH <= g_bytes_get_size(list); at += DIGEST_LENGTH)
        g_ptr_array_add(records, g_strndup((const char *)g_bytes_get_data(list, NULL) + at, DIGEST_LENGTH));
    if (list)
        utimensat(AT_FDCWD, path, NULL, 0);
    return records;
}

void local_cache_keep(LocalCache *cache, const Digest *key, const Digest *record)
{
    if (!cache->commands)
        return;
    g_autoptr(GPtrArray) earlier = local_cache_find(cache, key);
    g_autoptr(GString) list = g_string_new(record->hex);
    strv_each (other, earlier->pdata)
        if (!g_str_equal(other, record->hex) && list->len < RECORDS_PER_COMMAND * DIGEST_LENGTH)
            g_string_append(list, other);
    g_autofree char *path = list_path(cache, key);
    if (temp_file_replace(path, list->str, list->len))
        cache->added += BLOCK;
}

void local_cache_grew(LocalCache *cache, const GPtrArray *digests)
{
    Digest digest;
    for (unsigned i = 0; i < digests->len; i++) {
        if (!cache->commands)
            g_ptr_array_add(cache->arrivals, g_strdup(digests->pdata[i]));
        else if (digest_parse(digests->pdata[i], &digest))
            cache->added += store_size(cache->store, &digest) + BLOCK;
    }
}

bool local_cache_recall(const LocalCache *cache, const Digest *key, Digest *newest)
{
    g_autoptr(GPtrArray) all = local_cache_find(cache, key);
    return all->len > 0 && digest_parse(all->pdata[0], newest);
}

bool local_cache_keeps(const LocalCache *cache)
{
    return cache->commands;
}

static bool count(LocalCache *cache, const Digest *digest)
{
    g_autoptr(GPtrArray) one = text_list_of(WORDS(digest->hex));
    local_cache_grew(cache, one);
    return true;
}

bool local_cache_put(LocalCache *cache, GBytes *contents, Digest *digest)
{
    return store_put(cache->store, contents, digest, NULL) && count(cache, digest);
}

Record *local_cache_make_record(LocalCache *cache, const UnitCommand *command, const UnitResult *result, GArray *seen)
{
    Record *record = record_make(cache->store, command, result, seen, NULL);
    return record && count(cache, &record->digest) ? record : NULL;
}

char *local_cache_stand_in(unsigned number)
{
    strv_each (parent, WORDS(g_get_tmp_dir(), "/dev/shm")) {
        g_autofree char *name = g_strdup_printf("accelfarm-%u", geteuid());
        g_autofree char *path = g_canonicalize_filename(name, *parent == '/' ? parent : "/tmp");
        struct stat status;
        mkdir(path, 0700);
        /* Another user may have made it first. */
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
            !(status.st_mode & (S_IRWXG | S_IRWXO)) && number-- == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}
