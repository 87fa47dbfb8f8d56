#include "client/cache/root.h"

#include "client/cli/cli.h"
#include "common/base/path.h"

#include <errno.h>
#include <string.h>

typedef struct {
    char *path;
    int fd;
} Folder;

struct Root {
    GArray *folders; /* the root itself and then the links, each after those on the way to it */
};

static void folder_clear(void *data)
{
    Folder *folder = data;
    g_free(folder->path);
    fd_close(&folder->fd);
}

Root *root_new(int folder)
{
    Root *root = g_new(Root, 1);
    root->folders = g_array_new(false, false, sizeof(Folder));
    g_array_set_clear_func(root->folders, folder_clear);
    g_array_append_vals(root->folders, &(Folder){g_strdup(""), folder}, 1);
    return root;
}

void root_free(Root *root)
{
    g_array_unref(root->folders);
    g_free(root);
}

static const Folder *find_folder(const Root *root, const char *path)
{
    array_each (const Folder, folder, root->folders)
        if (g_str_equal(folder->path, path))
            return folder;
    return NULL;
}

bool root_follows(const Root *root, const char *path)
{
    return find_folder(root, path);
}

static int open_linked_folder(const Root *root, const char *path)
{
    struct stat status;
    auto_fd int parent = root_open_parent(root, path, false, NULL);
    bool is_link =
        parent >= 0 && fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
    return is_link ? openat(parent, path_name(path), O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

bool root_has_linked_folder(const Root *root, const char *path)
{
    auto_fd int folder = open_linked_folder(root, path);
    return folder >= 0;
}

void root_follow(Root *root, const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        g_autofree char *start = g_strndup(path, (size_t)(end - path));
        int folder = root_follows(root, start) ? -1 : open_linked_folder(root, start);
        if (folder >= 0)
            g_array_append_vals(root->folders, &(Folder){g_steal_pointer(&start), folder}, 1);
    }
}

static bool is_link(const char *folder, const char *path)
{
    g_autofree char *whole = path_join(folder, path);
    return *path && g_file_test(whole, G_FILE_TEST_IS_SYMLINK);
}

static char *resolve(const char *folder, const char *path)
{
    g_autofree char *whole = path_join(folder, path);
    return fs_real_path(whole);
}

static bool is_saved_anyway(const char *folder, const char *target, Words paths)
{
    strv_each (path, paths) {
        g_autofree char *real = is_link(folder, path) ? NULL : resolve(folder, path);
        if (real && path_below(target, real))
            return true;
    }
    return false;
}

void root_follow_named(Root *root, const char *folder, Words paths)
{
    strv_each (path, paths) {
        g_autofree char *above = g_path_get_dirname(path);
        root_follow(root, g_str_equal(above, ".") ? "" : above);
        if (!is_link(folder, path))
            continue;
        g_autofree char *target = resolve(folder, path);
        if (target && is_saved_anyway(folder, target, paths))
            continue;
        root_follow(root, path);
        if (root_follows(root, path))
            cli_warn("'%s' is a link; saving the folder that it leads to, '%s'", path, target ? target : "");
        else
            cli_warn("'%s' is a link, and is saved without what it leads to", path);
    }
}

int root_open_parent(const Root *root, const char *path, bool create, GError **error)
{
    for (unsigned i = root->folders->len - 1;; i--) {
        const Folder *folder = &g_array_index(root->folders, Folder, i);
        const char *rest = path_below(path, folder->path);
        if (i == 0 || (rest && *rest))
            return fs_open_parent_inside(folder->fd, rest, create, error);
    }
}

static int open_inside(const Root *root, const char *path, int flags, GError **error)
{
    g_autoptr(GError) cause = NULL;
    auto_fd int parent = root_open_parent(root, path, false, &cause);
    if (parent < 0) {
        fail_as(error, error_is(cause, FARM_ERROR_INVALID) ? FARM_ERROR_NOT_FOUND : error_code(cause), &cause);
        return -1;
    }
    int fd = openat(parent, path_name(path), flags | O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR || errno == ENXIO || errno == ESTALE))
        errno = ENOENT;
    if (fd < 0)
        fail_errno(error, "cannot read '%s'", path);
    return fd;
}

int root_open_folder(const Root *root, const char *path, GError **error)
{
    const Folder *folder = find_folder(root, path);
    if (!folder)
        return open_inside(root, path, O_DIRECTORY, error);
    int fd = fs_open_folder(folder->fd, ".", NULL);
    if (fd < 0)
        fail_errno(error, "cannot read '%s'", *path ? path : ".");
    return fd;
}

int root_open_file(const Root *root, const char *path, struct stat *status, GError **error)
{
    auto_fd int fd = open_inside(root, path, 0, error);
    if (fd < 0 || (fstat(fd, status) == 0 && S_ISREG(status->st_mode)))
        return g_steal_fd(&fd);
    return fail_fd(error, FARM_ERROR_NOT_FOUND, "'%s' is no longer a file", path);
}
