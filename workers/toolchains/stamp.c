#include "workers/toolchains/stamp.h"

#include "common/fs.h"

#include <errno.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#define EVENTS (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF)

typedef struct {
    char *path;
    Digest digest;
    bool watched;
} Root;

struct Stamps {
    Words hidden;
    int inotify;
    GArray *roots;
};

typedef struct {
    Words hidden;
    int inotify; /* -1 when not watching, or once watching has failed */
    Hasher *hasher;
    GString *path;
} Walk;

/* Other machines change these file systems without this kernel's knowing. */
static bool is_shared(int folder)
{
    static const uint32_t shared[] = {0x6969 /* NFS */,        0xff534d42 /* CIFS */,
                                      0xfe534d42 /* SMB2 */,   0x65735546 /* FUSE */,
                                      0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,
                                      0x00c36400 /* Ceph */,   0x01021997 /* 9P */,
                                      0x19830326 /* BeeGFS */, 0x5346414f /* AFS */};
    struct statfs status;
    for (size_t i = 0; i < G_N_ELEMENTS(shared) && (i > 0 || fstatfs(folder, &status) == 0); i++)
        if ((uint32_t)status.f_type == shared[i])
            return true;
    return false;
}

static void watch(Walk *walk)
{
    if (walk->inotify >= 0 && inotify_add_watch(walk->inotify, walk->path->str, EVENTS) < 0 && errno != EACCES &&
        errno != ENOENT)
        walk->inotify = -1;
}

static void walk_entry(Walk *walk, int at, const char *name, int flags);

static void walk_folder(Walk *walk, int at, const char *name)
{
    auto_fd int folder = fs_open_folder(at, name, NULL);
    if (folder >= 0 && is_shared(folder))
        walk->inotify = -1;
    /* Watching first leaves no moment in which a change would be missed. */
    watch(walk);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, name, NULL);
    size_t length = walk->path->len;
    strv_each (child, names ? names->pdata : NULL) {
        g_string_append(g_string_append_c(walk->path, '/'), child);
        /* Python writes its caches whenever root runs it, and checks them against their sources itself. */
        if (!g_str_equal(child, "__pycache__") && !g_strv_contains(walk->hidden, walk->path->str))
            walk_entry(walk, folder, child, AT_SYMLINK_NOFOLLOW);
        g_string_truncate(walk->path, length);
    }
}

static void walk_entry(Walk *walk, int at, const char *name, int flags)
{
    struct stat status;
    if (fstatat(at, name, &status, flags) < 0)
        return;
    hasher_add_text(walk->hasher, walk->path->str);
    if (S_ISDIR(status.st_mode)) {
        walk_folder(walk, at, name);
    } else if (S_ISLNK(status.st_mode)) {
        g_autofree char *target = fs_read_link(at, name, NULL);
        hasher_add_text(walk->hasher, target ? target : "");
    } else {
        const int64_t facts[] = {status.st_mode, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
        hasher_add(walk->hasher, facts, sizeof facts);
    }
}

static Root walk_root(const Stamps *stamps, char *root, int inotify)
{
    g_autoptr(Hasher) hasher = hasher_new();
    g_autoptr(GString) path = g_string_new(root);
    Walk walk = {stamps->hidden, inotify, hasher, path};
    watch(&walk);
    walk_entry(&walk, AT_FDCWD, root, 0);
    return (Root){root, hasher_finish(hasher), walk.inotify >= 0};
}

Stamps *stamps_new(Words hidden)
{
    Stamps *stamps = g_new(Stamps, 1);
    *stamps = (Stamps){hidden, inotify_init1(IN_CLOEXEC), g_array_new(false, false, sizeof(Root))};
    return stamps;
}

void stamps_free(Stamps *stamps)
{
    for (unsigned i = 0; i < stamps->roots->len; i++)
        g_free(g_array_index(stamps->roots, Root, i).path);
    g_array_unref(stamps->roots);
    fd_close(&stamps->inotify);
    g_free(stamps);
}

Digest stamps_add(Stamps *stamps, const char *root)
{
    for (unsigned i = 0; i < stamps->roots->len; i++)
        if (g_str_equal(g_array_index(stamps->roots, Root, i).path, root))
            return g_array_index(stamps->roots, Root, i).digest;
    Root added = walk_root(stamps, g_strdup(root), stamps->inotify);
    if (!added.watched)
        g_message("the kernel cannot watch %s (a network file system, or fs.inotify.max_user_watches is too low); "
                  "walking it every few seconds instead",
                  root);
    g_array_append_val(stamps->roots, added);
    return added.digest;
}

int stamps_fd(const Stamps *stamps)
{
    return stamps->inotify;
}

bool stamps_changed(const Stamps *stamps)
{
    if (poll(&(struct pollfd){stamps->inotify, POLLIN, 0}, 1, 0) > 0)
        return true;
    for (unsigned i = 0; i < stamps->roots->len; i++) {
        const Root *root = &g_array_index(stamps->roots, Root, i);
        if (root->watched)
            continue;
        Root now = walk_root(stamps, root->path, -1);
        if (!digest_equal(&now.digest, &root->digest))
            return true;
    }
    return false;
}
