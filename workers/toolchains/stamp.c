#include "workers/toolchains/stamp.h"

#include "common/base/fs.h"
#include "workers/sandbox/usage.h"

#include <errno.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#define EVENTS                                                                                                         \
    (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF)
/* For each root. All of a user's programs share the kernel's limit. */
#define MAX_FILE_WATCHES 10000
/* Rechecking a root takes one part in so many of a CPU, unless that would make it too rare. */
#define RECHECK_RATIO 50
#define MAX_RECHECK_GAP (25 * G_TIME_SPAN_SECOND)

typedef struct {
    const char *path; /* interned */
    Stamp stamp;
    bool watched;
    int64_t recheck_at;
} Root;

struct Stamps {
    View *view;
    int inotify;
    GPtrArray *roots;
    bool partial;
    GMutex walking;    /* for these two, which are about the roots that have no watch */
    int64_t walked_at; /* when the last walk began */
    bool differed;
};

typedef struct {
    const Stamps *stamps;
    Contents *contents; /* only on a root's first walk */
    int inotify;        /* -1 when not watching, or once watching has failed */
    bool is_system;
    int file_watches;
    Hasher *listing, *history;
    GString *path;
} Walk;

static uint32_t file_system_of(int folder)
{
    struct statfs status;
    return fstatfs(folder, &status) == 0 ? (uint32_t)status.f_type : 0;
}

/* Other machines change these file systems without this kernel's knowing. */
static bool is_shared(uint32_t file_system)
{
    static const uint32_t shared[] = {0x6969 /* NFS */,        0xff534d42 /* CIFS */,
                                      0xfe534d42 /* SMB2 */,   0x65735546 /* FUSE */,
                                      0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,
                                      0x00c36400 /* Ceph */,   0x01021997 /* 9P */,
                                      0x19830326 /* BeeGFS */, 0x5346414f /* AFS */};
    for (size_t i = 0; i < G_N_ELEMENTS(shared); i++)
        if (file_system == shared[i])
            return true;
    return false;
}

static bool has_event(const Stamps *stamps)
{
    return poll(&(struct pollfd){stamps->inotify, POLLIN, 0}, 1, 0) > 0;
}

static void watch(Walk *walk)
{
    if (walk->inotify >= 0 && inotify_add_watch(walk->inotify, walk->path->str, EVENTS) < 0 && errno != EACCES &&
        errno != ENOENT)
        walk->inotify = -1;
}

static void add_history(Walk *walk, const struct stat *status)
{
    const int64_t facts[] = {(int64_t)status->st_ino, status->st_size, fs_nanoseconds(status->st_ctim)};
    hasher_add(walk->history, facts, sizeof facts);
}

static void add_file(Walk *walk, const struct stat *status, uint32_t file_system)
{
    const int64_t facts[] = {status->st_mode, status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    hasher_add(walk->listing, facts, sizeof facts);
    if (!walk->contents || !S_ISREG(status->st_mode))
        return;
    /* A folder's watch misses a write through a hard link elsewhere. The system has too many files to watch each. */
    if ((!walk->is_system || status->st_nlink > 1) && walk->file_watches++ < MAX_FILE_WATCHES)
        watch(walk);
    contents_add(walk->contents, walk->path->str, status, file_system != TMPFS_MAGIC);
}

static void walk_entry(Walk *walk, int at, const char *name, const struct stat *status, uint32_t file_system);

static bool is_shown(Walk *walk, const struct stat *status, mode_t folder_mode)
{
    if (walk->contents)
        view_screen(walk->stamps->view, walk->path->str, status, folder_mode);
    return !g_strv_contains(view_hidden(walk->stamps->view), walk->path->str);
}

static void walk_folder(Walk *walk, int at, const char *name, const struct stat *own)
{
    /* A later walk only asks whether anything has changed. */
    if (!walk->contents && has_event(walk->stamps))
        return;
    auto_fd int folder = fs_open_folder(at, name, NULL);
    uint32_t file_system = file_system_of(folder);
    if (is_shared(file_system))
        walk->inotify = -1;
    /* Watching first leaves no moment in which a change would be missed. */
    watch(walk);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, name, NULL);
    size_t length = walk->path->len;
    bool has_unstamped = false;
    strv_each (child, names ? names->pdata : NULL) {
        g_string_append(g_string_append_c(walk->path, '/'), child);
        struct stat status;
        /* Python writes its caches whenever root runs it, and checks them against their sources itself. */
        bool stamped = !g_str_equal(child, "__pycache__") &&
                       fstatat(folder, child, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                       is_shown(walk, &status, own->st_mode);
        if (stamped)
            walk_entry(walk, folder, child, &status, file_system);
        has_unstamped |= !stamped || g_str_has_suffix(child, ".py");
        g_string_truncate(walk->path, length);
    }
    /* This shows a file that came and went. */
    if (!has_unstamped)
        add_history(walk, own);
}

static void walk_entry(Walk *walk, int at, const char *name, const struct stat *status, uint32_t file_system)
{
    hasher_add_text(walk->listing, walk->path->str);
    if (S_ISDIR(status->st_mode)) {
        walk_folder(walk, at, name, status);
        return;
    }
    add_history(walk, status);
    if (S_ISLNK(status->st_mode)) {
        g_autofree char *target = fs_read_link(at, name, NULL);
        hasher_add_text(walk->listing, target ? target : "");
    } else {
        add_file(walk, status, file_system);
    }
}

static Root walk_root(const Stamps *stamps, const char *root, Contents *contents)
{
    int64_t started = usage_thread_time();
    g_autoptr(Hasher) listing = hasher_new();
    g_autoptr(Hasher) history = hasher_new();
    g_autoptr(GString) path = g_string_new(root);
    bool is_system = g_strv_contains(view_system_roots, root) || g_strv_contains(view_top_folders, root);
    Walk walk = {stamps, contents, contents ? stamps->inotify : -1, is_system, 0, listing, history, path};
    struct stat status;
    watch(&walk);
    if (stat(root, &status) == 0)
        walk_entry(&walk, AT_FDCWD, root, &status, 0);
    return (Root){root,
                  {hasher_finish(listing), .history = hasher_finish(history)},
                  walk.inotify >= 0,
                  g_get_monotonic_time() + MIN((usage_thread_time() - started) * RECHECK_RATIO, MAX_RECHECK_GAP)};
}

Stamps *stamps_new(View *view)
{
    Stamps *stamps = g_new(Stamps, 1);
    *stamps = (Stamps){view, inotify_init1(IN_CLOEXEC), g_ptr_array_new_with_free_func(g_free)};
    g_mutex_init(&stamps->walking);
    return stamps;
}

void stamps_free(Stamps *stamps)
{
    g_ptr_array_unref(stamps->roots);
    fd_close(&stamps->inotify);
    g_mutex_clear(&stamps->walking);
    g_free(stamps);
}

Stamp stamps_add(Stamps *stamps, const char *root, const ReadOptions *options)
{
    list_each (const Root, known, stamps->roots)
        if (g_str_equal(known->path, root))
            return known->stamp;
    g_autoptr(Contents) contents = contents_new(options);
    Root added = walk_root(stamps, g_intern_string(root), contents);
    stamps->partial |= !contents_finish(contents, root, &added.stamp.contents);
    if (!added.watched)
        g_message("the kernel cannot watch %s (a network file system, or fs.inotify.max_user_watches is too low); "
                  "walking it every few seconds instead",
                  root);
    g_ptr_array_add(stamps->roots, g_memdup2(&added, sizeof added));
    return added.stamp;
}

bool stamps_are_partial(const Stamps *stamps)
{
    return stamps->partial;
}

int stamps_fd(const Stamps *stamps)
{
    return stamps->inotify;
}

static bool has_changed(const Stamps *stamps, const Root *then, int64_t *recheck_at)
{
    Root now = walk_root(stamps, then->path, NULL);
    *recheck_at = now.recheck_at;
    return !digest_equal(&then->stamp.listing, &now.stamp.listing) ||
           !digest_equal(&then->stamp.history, &now.stamp.history);
}

bool stamps_changed(Stamps *stamps)
{
    int64_t asked_at = g_get_monotonic_time();
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stamps->walking);
    /* Slots that ask during one walk share the next. */
    if (stamps->walked_at <= asked_at) {
        stamps->walked_at = g_get_monotonic_time();
        list_each (const Root, root, stamps->roots)
            stamps->differed = stamps->differed || (!root->watched && has_changed(stamps, root, &(int64_t){0}));
    }
    return stamps->differed || has_event(stamps);
}

bool stamps_recheck(Stamps *stamps)
{
    list_each (Root, root, stamps->roots)
        if (root->watched && root->recheck_at <= g_get_monotonic_time() && has_changed(stamps, root, &root->recheck_at))
            return true;
    return false;
}
