#include "workers/unit/unit_root.h"

#include "common/base/fs.h"
#include "common/base/parallel_for.h"
#include "common/base/path.h"
#include "common/compilers/file_kind.h"
#include "common/compilers/traits.h"

#include <errno.h>
#include <unistd.h>

#define NANOSECONDS 1000000000
#define FILES_PER_THREAD 256

/* An input file, which is written beside the others. */
typedef struct {
    const Node *node;
    const Node *twin; /* an earlier one that it is a hard link of, or NULL */
    int64_t time_offset;
    struct stat *status; /* its entry in `written` */
} Copy;

struct UnitRoot {
    const Task *task;
    const UnitFs *fs;
    const UnitRequest *request;
    int fd;
    GHashTable *written; /* each file's status once it was in place, by path */
    GArray *copies;      /* of Copy */
    _Atomic int64_t bytes;
    int64_t made_at;
};

/* nvcc makes a unit's symbols unique with its process id and the source's time. In a sandbox the first never varies, so
 * two objects from one source would clash at device link. For nvcc, sources get a time that depends on the command. */
static int64_t time_offset(const UnitRoot *root, const Node *node)
{
    if (!traits_of(*root->request->command->argv)->names_from_time || !node->callers || !file_is_source(node->path))
        return 0;
    g_autoptr(GRegex) shows_time = unit_fs_pattern("__TIMESTAMP__");
    if (unit_fs_mentions(root->fs, node, shows_time))
        return 0;
    Digest key = json_canonical_digest(root->request->command_as_sent);
    key.hex[6] = '\0';
    return (int64_t)g_ascii_strtoull(key.hex, NULL, 16);
}

/* `firsts` has the first Node of each group of hard links. */
static void plan_copy(UnitRoot *root, const Node *node, GHashTable *firsts)
{
    GHashTable *links = root->request->command->links;
    const char *group = links ? g_hash_table_lookup(links, node->path) : NULL;
    const Node *first = group ? g_hash_table_lookup(firsts, group) : NULL;
    if (group && !first)
        g_hash_table_insert(firsts, (char *)group, (Node *)node);
    Copy copy = {node, first && g_str_equal(first->value, node->value) ? first : NULL, time_offset(root, node),
                 g_new0(struct stat, 1)};
    g_hash_table_insert(root->written, node->path, copy.status);
    g_array_append_val(root->copies, copy);
}

static bool write_file(UnitRoot *root, const Copy *copy, GError **error)
{
    const Node *node = copy->node;
    const Worker *worker = root->task->worker;
    bool program = seen_is_program(node->kind);
    auto_fd int fd = openat(root->fd, node->path + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, program ? 0755 : 0644);
    Digest digest;
    if (fd < 0 || (seen_is_probed(node->kind) && ftruncate(fd, g_ascii_strtoll(node->value, NULL, 10)) < 0))
        return fail_errno(error, "cannot write '%s'", node->path);
    if (seen_is_read(node->kind) && digest_parse(node->value, &digest)) {
        root->bytes += store_size(worker->store, &digest);
        if (root->bytes > worker->max_disk)
            return fail(error, FARM_ERROR_TOO_LARGE,
                        "the inputs alone pass the disk limit; the worker's --max-disk raises it");
        /* A compiler's files are large, and the same for each unit. */
        auto_fd int checked = node->callers ? -1 : store_open_checked(worker->store, worker->memo, &digest);
        if (checked >= 0 ? !fs_copy(checked, fd, node->path, error)
                         : !store_copy_to(worker->store, &digest, fd, node->path, error))
            return false;
    }
    struct timespec time = {node->time / NANOSECONDS - copy->time_offset, ABS(node->time % NANOSECONDS)};
    if ((node->mode && fchmod(fd, node->mode) < 0) || futimens(fd, (struct timespec[]){time, time}) < 0 ||
        fstat(fd, copy->status) < 0)
        return fail_errno(error, "cannot date '%s'", node->path);
    if (program)
        fs_close_program(&fd);
    return sandbox_give(root->fd, node->path + 1, error);
}

static bool write_unless_linked(unsigned index, void *context, GError **error)
{
    UnitRoot *root = context;
    const Copy *copy = &g_array_index(root->copies, Copy, index);
    return copy->twin || write_file(root, copy, error);
}

static bool write_copies(UnitRoot *root, GError **error)
{
    unsigned count = root->copies->len;
    if (!parallel_for(count, 1 + count / FILES_PER_THREAD, write_unless_linked, root, error))
        return false;
    array_each (const Copy, copy, root->copies) {
        if (!copy->twin)
            continue;
        *copy->status = *(struct stat *)g_hash_table_lookup(root->written, copy->twin->path);
        if (linkat(root->fd, copy->twin->path + 1, root->fd, copy->node->path + 1, 0) < 0 &&
            !write_file(root, copy, error))
            return false;
    }
    return true;
}

static bool make_folder(const UnitRoot *root, const char *path, GError **error)
{
    /* A sandbox that was started ahead has made some, to mount on. */
    return (mkdirat(root->fd, path + 1, 0755) == 0 ||
            (errno == EEXIST && fchmodat(root->fd, path + 1, 0755, AT_SYMLINK_NOFOLLOW) == 0) ||
            fail_errno(error, "cannot create '%s'", path)) &&
           sandbox_give(root->fd, path + 1, error);
}

/* unit_fs_new() has checked that each input lies in an input folder, so no path here leads through a link. */
static bool write_nodes(UnitRoot *root, GError **error)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    list_each (const Node, node, unit_fs_inputs(root->fs)) {
        if (node_is_folder(node) && !make_folder(root, node->path, error))
            return false;
        if (node->kind == SEEN_LINK && symlinkat(node->value, root->fd, node->path + 1) < 0)
            return fail_errno(error, "cannot write '%s'", node->path);
        if (!node_is_folder(node) && node->kind != SEEN_LINK)
            plan_copy(root, node, firsts);
    }
    return write_copies(root, error);
}

bool unit_root_fetch(const UnitRoot *root, GError **error)
{
    g_autoptr(GPtrArray) digests = g_ptr_array_new();
    list_each (const Node, node, unit_fs_inputs(root->fs))
        if (seen_is_read(node->kind))
            g_ptr_array_add(digests, node->value);
    if (*root->request->command->input.hex)
        g_ptr_array_add(digests, root->request->command->input.hex);
    return blob_cache_fetch(root->task->worker->blobs, root->task->api, digests, error);
}

UnitRoot *unit_root_new(const Task *task, const UnitRequest *request, const UnitFs *fs, GError **error)
{
    g_autoptr(UnitRoot) root = g_new(UnitRoot, 1);
    *root = (UnitRoot){task,
                       fs,
                       request,
                       fs_open_folder(AT_FDCWD, task->workspace, error),
                       g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
                       g_array_new(false, false, sizeof(Copy))};
    if (root->fd < 0 || !unit_root_fetch(root, error) || !sandbox_give(root->fd, "", error) ||
        !make_folder(root, UNIT_TMP, error) || !write_nodes(root, error))
        return NULL;
    /* Last, and from the inside out, because a folder's mode may forbid writing. */
    const GPtrArray *inputs = unit_fs_inputs(fs);
    for (unsigned i = inputs->len; i > 0; i--) {
        const Node *node = inputs->pdata[i - 1];
        if (node_is_folder(node) && node->mode)
            fchmodat(root->fd, node->path + 1, node->mode & ALLPERMS, AT_SYMLINK_NOFOLLOW);
    }
    struct stat status;
    root->made_at = futimens(root->fd, NULL) == 0 && fstat(root->fd, &status) == 0 ? fs_nanoseconds(status.st_mtim) : 0;
    return g_steal_pointer(&root);
}

void unit_root_free(UnitRoot *root)
{
    fd_close(&root->fd);
    g_hash_table_unref(root->written);
    g_array_unref(root->copies);
    g_free(root);
}

int unit_root_fd(const UnitRoot *root)
{
    return root->fd;
}

int64_t unit_root_made_at(const UnitRoot *root)
{
    return root->made_at;
}

bool unit_root_is_untouched(const UnitRoot *root, const char *path, const struct stat *status)
{
    const struct stat *before = g_hash_table_lookup(root->written, path);
    return before && before->st_ino == status->st_ino && before->st_mode == status->st_mode &&
           before->st_size == status->st_size && before->st_mtim.tv_sec == status->st_mtim.tv_sec &&
           before->st_mtim.tv_nsec == status->st_mtim.tv_nsec;
}

/* Within an environment, the way there may have links that must not lead out of it. */
static bool is_real_folder(const UnitRoot *root, const char *path)
{
    g_autofree char *here = unit_fs_locate(root->fs, path);
    g_autofree char *real = root->task->toolchain->site->system ? unit_fs_real_path(root->fs, path) : g_strdup(path);
    struct stat status;
    return g_strcmp0(real, path) == 0 && lstat(here, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool machine_has_folder(const UnitRoot *root, const char *path)
{
    bool hidden = g_strv_contains(root->task->toolchain->hidden, path);
    return is_real_folder(root, path) && (hidden || unit_fs_shows(root->fs, path));
}

/* The folders within this machine's mounts that the workspace must stand in for, because an input changes what they
 * hold. */
static GHashTable *find_replaced(const UnitRoot *root)
{
    GHashTable *replaced = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    list_each (const Node, node, unit_fs_inputs(root->fs)) {
        if (!unit_fs_is_mounted(root->fs, node->path))
            continue;
        g_autofree char *parent = g_path_get_dirname(node->path);
        bool exists = node_is_folder(node) && is_real_folder(root, node->path);
        if (!exists || !machine_has_folder(root, parent))
            g_hash_table_add(replaced, g_strdup(parent));
        if (node_is_folder(node) && (node->kind == SEEN_OWN_FOLDER || !machine_has_folder(root, node->path)))
            g_hash_table_add(replaced, g_strdup(node->path));
    }
    return replaced;
}

bool unit_root_changes_mounts(const Task *task, const UnitFs *fs)
{
    g_autoptr(GHashTable) replaced = find_replaced(&(UnitRoot){task, fs});
    return g_hash_table_size(replaced) > 0 || unit_fs_input(fs, UNIT_SHARED_MEMORY);
}

/* Brings back what this machine has in a replaced folder, where no input has the name. */
static bool show_children(const UnitRoot *root, Sandbox *sandbox, const char *folder, GHashTable *replaced,
                          GError **error)
{
    g_autofree char *here = unit_fs_locate(root->fs, folder);
    auto_fd int fd =
        unit_fs_shows(root->fs, folder) && is_real_folder(root, folder) ? fs_open_folder(AT_FDCWD, here, NULL) : -1;
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, folder, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *path = path_join(folder, name);
        g_autofree char *target = fs_read_link(fd, name, NULL);
        const Node *input = unit_fs_input(root->fs, path);
        if ((input && (!node_is_folder(input) || g_hash_table_contains(replaced, path))) ||
            !unit_fs_shows(root->fs, path))
            continue;
        if (!target)
            sandbox_mount(sandbox, path);
        else if (symlinkat(target, root->fd, path + 1) < 0)
            return fail_errno(error, "cannot write '%s'", path);
    }
    return true;
}

Sandbox *unit_root_sandbox(UnitRoot *root, GError **error)
{
    g_autoptr(Sandbox) sandbox = toolchain_sandbox(root->task->toolchain, root->task->workspace);
    toolchain_mount(root->task->toolchain, sandbox);
    g_autofree char *shared_memory = g_strconcat(root->task->workspace, UNIT_SHARED_MEMORY, NULL);
    if (unit_fs_input(root->fs, UNIT_SHARED_MEMORY))
        sandbox_bind(sandbox, shared_memory, UNIT_SHARED_MEMORY, true);
    sandbox_offer_quick_realpath(sandbox);
    g_autoptr(GHashTable) replaced = find_replaced(root);
    list_each (const Node, node, unit_fs_inputs(root->fs)) {
        const char *path = node->path;
        if (!g_hash_table_contains(replaced, path) || !unit_fs_is_mounted(root->fs, path))
            continue;
        g_autofree char *parent = g_path_get_dirname(path);
        g_autofree char *source = g_strconcat(root->task->workspace, path, NULL);
        if (!g_hash_table_contains(replaced, parent) || !unit_fs_is_mounted(root->fs, parent))
            sandbox_bind(sandbox, source, path, true);
        if (!show_children(root, sandbox, path, replaced, error))
            return NULL;
    }
    return g_steal_pointer(&sandbox);
}
