#include "workers/environments/roots.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/environment.h"
#include "workers/environments/lent.h"
#include "workers/environments/unpacking.h"

#include <stdio.h>
#include <sys/utsname.h>

/* Names in the folder that are no digests. */
#define UNFINISHED "unfinished"
#define LENT "lent"
#define WAIT_MICROSECONDS (G_USEC_PER_SEC / 10)

struct Root {
    Roots *all;
    char *digest;
    bool is_whole; /* until then, its first user is unpacking it */
    unsigned users;
    int64_t bytes, used_at;
    RootToolchains *toolchains; /* NULL until it is first used */
};

struct Roots {
    char *folder, *lent;
    int64_t size;
    const Target *const *targets;
    Latch *changed;
    GMutex lock;
    GCond settled;
    GHashTable *roots;
};

static void root_free(void *data)
{
    Root *root = data;
    g_clear_pointer(&root->toolchains, root_toolchains_free);
    g_free(root->digest);
    g_free(root);
}

static Root *add_root(Roots *roots, Root root)
{
    Root *added = g_memdup2(&root, sizeof root);
    g_hash_table_insert(roots->roots, added->digest, added);
    return added;
}

static char *unfinished_place(const Roots *roots)
{
    g_autofree char *name = text_random_hex(8);
    return g_build_filename(roots->folder, UNFINISHED, name, NULL);
}

Roots *roots_open(const char *folder, int64_t size, const Target *const *targets, Latch *changed, GError **error)
{
    auto_fd int fd = fs_make_folder(folder, 0700, error);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, folder, error);
    if (!names)
        return NULL;
    Roots *roots = g_new(Roots, 1);
    *roots =
        (Roots){g_strdup(folder), NULL,    size,
                targets,          changed, .roots = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, root_free)};
    g_mutex_init(&roots->lock);
    g_cond_init(&roots->settled);
    strv_each (name, names->pdata) {
        Digest digest;
        struct stat status;
        g_autofree char *path = path_join(folder, name);
        int64_t bytes = digest_parse(name, &digest) && stat(path, &status) == 0 ? unpacking_size(path) : -1;
        if (bytes >= 0)
            add_root(roots, (Root){roots, g_strdup(name), true, 0, bytes, status.st_mtime * G_USEC_PER_SEC});
        else
            fs_remove(fd, name, NULL);
    }
    return roots;
}

void roots_free(Roots *roots)
{
    g_hash_table_unref(roots->roots);
    g_cond_clear(&roots->settled);
    g_mutex_clear(&roots->lock);
    g_free(roots->folder);
    g_free(roots->lent);
    g_free(roots);
}

json_t *roots_describe(Roots *roots)
{
    struct utsname machine;
    uname(&machine);
    json_t *runs = json_array();
    for (const Target *const *target = roots->targets; *target; target++)
        if (toolchain_finds_device(*target))
            json_array_append_new(runs, json_string((*target)->name));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roots->lock);
    g_autoptr(GPtrArray) digests = text_sorted_keys(roots->roots);
    strv_each (digest, digests->pdata)
        if (((Root *)g_hash_table_lookup(roots->roots, digest))->is_whole)
            json_array_append_new(runs, json_string(digest));
    return json_pack("{ss ss ss ss ss si s[] s[] so}", "target", ENVIRONMENT_OFFER_TARGET, "name",
                     ENVIRONMENT_OFFER_NAME, "version", machine.machine, "identity", ENVIRONMENT_OFFER_IDENTITY,
                     "stamp", toolchain_worker_stamp().hex, "rank", 0, "archs", "features", "runs", runs);
}

/* With the lock. Moves the one that was used longest ago out of the way, if there are too many; gives its new place. */
static char *retire_one(Roots *roots)
{
    int64_t total = 0;
    Root *oldest = NULL;
    map_each (digest, value, roots->roots) {
        Root *root = value;
        total += root->bytes;
        if (root->users == 0 && (!oldest || root->used_at < oldest->used_at))
            oldest = root;
    }
    if (!oldest || total <= roots->size || g_hash_table_size(roots->roots) == 1)
        return NULL;
    g_autofree char *path = path_join(roots->folder, oldest->digest), *place = unfinished_place(roots);
    if (rename(path, place) < 0)
        return NULL;
    g_message("removing the environment %.12s to make room", oldest->digest);
    g_hash_table_remove(roots->roots, oldest->digest);
    latch_set(roots->changed);
    return g_steal_pointer(&place);
}

static void make_room(Roots *roots)
{
    for (;;) {
        g_mutex_lock(&roots->lock);
        g_autofree char *retired = retire_one(roots);
        g_mutex_unlock(&roots->lock);
        if (!retired)
            return;
        fs_remove(AT_FDCWD, retired, NULL);
    }
}

/* With the lock. */
static bool lend(Roots *roots, const Worker *worker, GError **error)
{
    if (roots->lent)
        return true;
    g_autofree char *folder = path_join(roots->folder, LENT), *unfinished = path_join(roots->folder, UNFINISHED);
    auto_fd int fd = fs_make_folder(unfinished, 0700, error);
    roots->lent = fd >= 0 && lent_prepare(folder, worker->launcher, error) ? g_steal_pointer(&folder) : NULL;
    return roots->lent;
}

static bool unpack(Root *root, const Task *task, GError **error)
{
    Roots *roots = root->all;
    g_autofree char *place = unfinished_place(roots), *path = path_join(roots->folder, root->digest);
    bool is_whole = unpacking_run(task, root->digest, place, roots->lent, error) &&
                    (rename(place, path) == 0 || fail_errno(error, "cannot keep the environment"));
    fs_remove(AT_FDCWD, place, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roots->lock);
    root->is_whole = is_whole;
    root->bytes = is_whole ? unpacking_size(path) : 0;
    if (!is_whole)
        g_hash_table_remove(roots->roots, root->digest);
    g_cond_broadcast(&roots->settled);
    latch_set(roots->changed);
    return is_whole;
}

Root *roots_acquire(const Task *task, GError **error)
{
    Roots *roots = task->worker->roots;
    Digest digest;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roots->lock);
    if (!json_digest(task->request, "environment", &digest, error) || !lend(roots, task->worker, error))
        return NULL;
    Root *root;
    while ((root = g_hash_table_lookup(roots->roots, digest.hex)) && !root->is_whole) {
        if (latch_is_set(task->lease->lost))
            return fail_null(error, FARM_ERROR_CANCELLED, "the work was cancelled");
        g_cond_wait_until(&roots->settled, &roots->lock, g_get_monotonic_time() + WAIT_MICROSECONDS);
    }
    bool is_new = !root;
    root = root ? root : add_root(roots, (Root){roots, g_strdup(digest.hex)});
    root->users++;
    g_clear_pointer(&locker, g_mutex_locker_free);
    if (is_new && !unpack(root, task, error))
        return NULL;
    if (is_new)
        make_room(roots);
    return root;
}

Root *roots_peek(Roots *roots, const char *digest)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roots->lock);
    Root *root = g_hash_table_lookup(roots->roots, digest);
    if (!root || !root->is_whole || !roots->lent)
        return NULL;
    root->users++;
    return root;
}

void root_release(Root *root)
{
    Roots *roots = root->all;
    g_autofree char *path = path_join(roots->folder, root->digest);
    /* The order of use outlasts the worker. */
    utimensat(AT_FDCWD, path, NULL, 0);
    g_mutex_lock(&roots->lock);
    root->used_at = g_get_real_time();
    root->users--;
    g_mutex_unlock(&roots->lock);
    make_room(roots);
}

const Toolchain *root_toolchain(Root *root, const json_t *request, GError **error)
{
    Roots *roots = root->all;
    g_autofree char *path = path_join(roots->folder, root->digest);
    g_mutex_lock(&roots->lock);
    if (!root->toolchains)
        root->toolchains = root_toolchains_new(unpacking_load(path, root->digest, roots->lent), roots->targets);
    g_mutex_unlock(&roots->lock);
    return root_toolchains_choose(root->toolchains, request, error);
}
