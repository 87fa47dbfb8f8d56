#include "common/content/trim.h"

#include "common/base/fs.h"

#include <unistd.h>

/* A file in a folder named "tmp" is still being written, unless it is older than this. */
#define WRITING_SECONDS 3600

typedef struct {
    const char *path;
    int64_t used_at;
    int64_t size;
} Cached;

static void list_folder(const char *path, bool top, GStringChunk *paths, GArray *files)
{
    auto_fd int folder = fs_open_folder(AT_FDCWD, path, NULL);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, path, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *child = g_build_filename(path, name, NULL);
        struct stat status;
        if (top)
            list_folder(child, false, paths, files);
        else if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
                 !(g_str_has_suffix(path, "/tmp") &&
                   status.st_mtime > g_get_real_time() / G_USEC_PER_SEC - WRITING_SECONDS))
            g_array_append_vals(files,
                                &(Cached){g_string_chunk_insert(paths, child),
                                          status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000,
                                          status.st_blocks * 512},
                                1);
    }
}

static int compare_use(const void *a, const void *b)
{
    int64_t left = ((const Cached *)a)->used_at, right = ((const Cached *)b)->used_at;
    return (left > right) - (left < right);
}

int64_t trim_folders(Words folders, int64_t size)
{
    g_autoptr(GStringChunk) paths = g_string_chunk_new(65536);
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(Cached));
    strv_each (folder, folders)
        list_folder(folder, true, paths, files);
    g_array_sort(files, compare_use);
    int64_t total = 0;
    for (unsigned i = 0; i < files->len; i++)
        total += g_array_index(files, Cached, i).size;
    for (unsigned i = 0; i < files->len && total > size; i++) {
        unlink(g_array_index(files, Cached, i).path);
        total -= g_array_index(files, Cached, i).size;
    }
    return total;
}
