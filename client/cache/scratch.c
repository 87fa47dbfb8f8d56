#include "client/cache/scratch.h"

#include "common/base/folders.h"
#include "common/base/path.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>

#define KEPT_SECONDS 86400

static void drop_abandoned(int parent, const char *prefix, int64_t unused_since)
{
    g_autoptr(GPtrArray) names = fs_list(parent, ".", NULL);
    strv_each (name, names ? names->pdata : NULL) {
        struct stat status;
        auto_fd int fd = g_str_has_prefix(name, prefix) ? fs_open_folder(parent, name, NULL) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &status) == 0 && status.st_mtime < unused_since)
            fs_remove(parent, name, NULL);
    }
}

/* Takes over `*parent` if it succeeds. `place` names that folder for the error. */
static Scratch *claim(int *parent, const char *place, const char *stem, GError **error)
{
    for (unsigned number = 0;; number++) {
        g_autofree char *name = g_strdup_printf("%s-%u", stem, number);
        if (mkdirat(*parent, name, 0700) < 0 && errno != EEXIST)
            break;
        auto_fd int folder = fs_open_folder(*parent, name, NULL);
        if (folder < 0 && errno != ENOENT)
            break;
        struct stat status;
        bool taken = folder < 0 || (flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK);
        if (!taken && (fstat(folder, &status) < 0 || status.st_nlink > 0))
            return g_memdup2(&(Scratch){g_steal_fd(parent), g_steal_fd(&folder), g_steal_pointer(&name)},
                             sizeof(Scratch));
    }
    return fail_errno_null(error, "cannot write to '%s'", place);
}

Scratch *scratch_in_cache(const Digest *index, GError **error)
{
    g_autofree char *cache = folders_cache();
    g_autofree char *restores = path_join(cache, "restores");
    auto_fd int parent = fs_make_folder(restores, 0700, error);
    if (parent < 0)
        return NULL;
    drop_abandoned(parent, "", g_get_real_time() / G_USEC_PER_SEC - KEPT_SECONDS);
    return claim(&parent, restores, index->hex, error);
}

static void go_up(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

static char *common_path(const GArray *items)
{
    char *path = g_strdup(items->len > 0 ? g_array_index(items, ArchiveItem, 0).path : "");
    for (unsigned i = 1; i < items->len; i++)
        while (!path_below(g_array_index(items, ArchiveItem, i).path, path))
            go_up(path);
    return path;
}

void scratch_clear_destination(const Root *root, const GArray *items)
{
    g_autofree char *path = common_path(items);
    for (;; go_up(path)) {
        auto_fd int folder = root_open_folder(root, path, NULL);
        if (folder >= 0)
            drop_abandoned(folder, SCRATCH_PREFIX, INT64_MAX);
        if (!*path)
            return;
    }
}

Scratch *scratch_at_destination(const Root *root, const GArray *items, GError **error)
{
    g_autofree char *path = common_path(items);
    /* An earlier entry could have planted links under any name that it can foresee. */
    g_autofree char *random = text_random_hex(8);
    g_autofree char *stem = g_strconcat(SCRATCH_PREFIX, random, NULL);
    for (;; go_up(path)) {
        GError **last_error = *path ? NULL : error;
        auto_fd int parent = root_open_folder(root, path, last_error);
        Scratch *scratch = parent < 0 ? NULL : claim(&parent, ".", stem, last_error);
        if (scratch || !*path)
            return scratch;
    }
}

void scratch_free(Scratch *scratch)
{
    if (!scratch->is_kept)
        fs_remove(scratch->parent, scratch->name, NULL);
    fd_close(&scratch->folder);
    fd_close(&scratch->parent);
    g_free(scratch->name);
    g_free(scratch);
}
