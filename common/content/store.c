#include "common/content/store.h"

#include "common/base/fs.h"

#include <errno.h>
#include <unistd.h>

struct Store {
    int root;
    int unfinished;
};

typedef struct {
    char text[DIGEST_LENGTH + 4];
} BlobPath;

static BlobPath blob_path(const Digest *digest)
{
    BlobPath path;
    g_snprintf(path.text, sizeof path.text, "%.2s/%s", digest->hex, digest->hex);
    return path;
}

Store *store_open(const char *root, GError **error)
{
    g_autofree char *unfinished = g_build_filename(root, "tmp", NULL);
    g_autoptr(Store) store = g_new(Store, 1);
    store->unfinished = fs_make_folder(unfinished, 0700, error);
    store->root = store->unfinished < 0 ? -1 : fs_open_folder(AT_FDCWD, root, error);
    return store->root < 0 ? NULL : g_steal_pointer(&store);
}

void store_free(Store *store)
{
    fd_close(&store->root);
    fd_close(&store->unfinished);
    g_free(store);
}

void store_drop_unfinished(Store *store)
{
    g_autoptr(GPtrArray) names = fs_list(store->unfinished, "tmp", NULL);
    strv_each (name, names ? names->pdata : NULL)
        unlinkat(store->unfinished, name, 0);
}

bool store_stat(Store *store, const Digest *digest, struct stat *status)
{
    return fstatat(store->root, blob_path(digest).text, status, 0) == 0;
}

int64_t store_size(Store *store, const Digest *digest)
{
    struct stat status;
    return store_stat(store, digest, &status) ? status.st_size : -1;
}

int store_open_blob(Store *store, const Digest *digest, GError **error)
{
    int fd = openat(store->root, blob_path(digest).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fail_errno(error, "cannot read blob %s", digest->hex);
    return fd;
}

static bool keep_if_intact(Store *store, const Digest *digest, Digest found, GError **error)
{
    if (digest_equal(digest, &found))
        return true;
    store_remove(store, digest);
    return fail(error, FARM_ERROR_CORRUPT, "blob %s was damaged on disk and has been dropped", digest->hex);
}

int store_open_checked(Store *store, DigestMemo *memo, const Digest *digest)
{
    auto_fd int fd = store_open_blob(store, digest, NULL);
    struct stat status;
    Digest found;
    bool intact = fd >= 0 && fstat(fd, &status) == 0 &&
                  digest_memo_get(memo, store->root, blob_path(digest).text, &status, &found, NULL) &&
                  keep_if_intact(store, digest, found, NULL);
    return intact ? g_steal_fd(&fd) : -1;
}

GBytes *store_read(Store *store, const Digest *digest, int64_t limit, GError **error)
{
    g_autoptr(GBytes) contents = fs_read_file(store->root, blob_path(digest).text, limit, error);
    if (!contents ||
        !keep_if_intact(store, digest, digest_of(g_bytes_get_data(contents, NULL), g_bytes_get_size(contents)), error))
        return NULL;
    return g_steal_pointer(&contents);
}

bool store_copy_to(Store *store, const Digest *digest, int to, const char *name, GError **error)
{
    auto_fd int from = store_open_blob(store, digest, error);
    Digest found;
    return from >= 0 && digest_of_fd(from, digest->hex, &found, error) && keep_if_intact(store, digest, found, error) &&
           (to < 0 || fs_copy(from, to, name, error));
}

bool store_check(Store *store, const Digest *digest, GError **error)
{
    return store_copy_to(store, digest, -1, NULL, error);
}

TempFile *store_begin(Store *store, GError **error)
{
    return temp_file_new(store->unfinished, 0600, error);
}

bool store_commit(Store *store, TempFile *temp, const Digest *expected, GError **error)
{
    const Digest *digest = temp_file_digest(temp);
    if (expected && !digest_equal(digest, expected))
        return fail(error, FARM_ERROR_CORRUPT, "blob %s arrived damaged: its bytes have the digest %s", expected->hex,
                    digest->hex);
    const char folder[] = {digest->hex[0], digest->hex[1], '\0'};
    if (mkdirat(store->root, folder, 0700) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot store blob %s", digest->hex);
    return temp_file_commit(temp, store->root, blob_path(digest).text, error);
}

bool store_put(Store *store, GBytes *contents, Digest *digest, GError **error)
{
    g_autoptr(TempFile) temp = store_begin(store, error);
    if (!temp || !temp_file_write(temp, g_bytes_get_data(contents, NULL), g_bytes_get_size(contents), error))
        return false;
    *digest = *temp_file_digest(temp);
    return store_commit(store, temp, NULL, error);
}

void store_remove(Store *store, const Digest *digest)
{
    unlinkat(store->root, blob_path(digest).text, 0);
}

bool store_touch(Store *store, const Digest *digest)
{
    return utimensat(store->root, blob_path(digest).text, NULL, 0) == 0;
}

bool store_touch_seldom(Store *store, const Digest *digest)
{
    struct stat status;
    return store_stat(store, digest, &status) &&
           (status.st_mtime > (g_get_real_time() - G_TIME_SPAN_MINUTE) / G_USEC_PER_SEC || store_touch(store, digest));
}

int64_t store_footprint(int64_t size)
{
    return (size / STORE_BLOCK + 1) * STORE_BLOCK;
}
