#include "workers/unit/effects.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <string.h>

typedef struct {
    const UnitRoot *root;
    const UnitFs *fs;
    const Trace *trace;
    UnitResult *result; /* has folder_modes if the command is exact */
    Upload *upload;
    GPtrArray *folders;
    GArray *times;     /* of the files, which come before the links among the outputs */
    GHashTable *names; /* for each file that has several, by inode: the one that the others are links to */
} Walk;

static bool keeps_its_file(const Walk *walk, const char *path)
{
    const Node *input = unit_fs_input(walk->fs, path);
    return input && input->mode && !trace_unlinked(walk->trace, path);
}

/* Whether its time is not that of the run, because the command kept or chose one. */
static bool was_dated(const Walk *walk, const struct stat *status)
{
    int64_t time = fs_nanoseconds(status->st_mtim);
    return time < unit_root_made_at(walk->root) || time > (g_get_real_time() + G_USEC_PER_SEC) * 1000;
}

static bool add_file(const Walk *walk, const char *path, const char *inode, GError **error)
{
    struct stat status;
    Digest digest;
    auto_fd int fd = fs_open_file_inside(unit_root_fd(walk->root), path + 1, &status, error);
    if (fd < 0 || !digest_of_fd(fd, path, &digest, error))
        return false;
    upload_add_file(walk->upload, &digest, unit_root_fd(walk->root), path + 1);
    Output *output = shape_new(&output_shape);
    *output = (Output){g_strdup(path + 1), digest, status.st_size, .executable = status.st_mode & S_IXUSR,
                       .private = !(status.st_mode & (S_IRWXG | S_IRWXO))};
    if (walk->result->folder_modes) {
        output->mode = status.st_mode;
        output->modified = was_dated(walk, &status) ? MAX(fs_nanoseconds(status.st_mtim), 1) : 0;
        output->in_place = keeps_its_file(walk, path);
        output->same_as = output->in_place ? NULL : g_strdup(inode);
    }
    /* The caller writes them in this order, so that make finds a program no older than its objects. */
    int64_t time = fs_nanoseconds(status.st_mtim);
    unsigned at = walk->times->len;
    while (at > 0 && g_array_index(walk->times, int64_t, at - 1) > time)
        at--;
    g_array_insert_val(walk->times, at, time);
    g_ptr_array_insert(walk->result->outputs, (int)at, output);
    return true;
}

static bool visit_file(const Walk *walk, const char *path, const struct stat *status, GError **error)
{
    g_autofree char *inode = status->st_nlink > 1 ? g_strdup_printf("%ju", (uintmax_t)status->st_ino) : NULL;
    if (inode && (keeps_its_file(walk, path) || !g_hash_table_contains(walk->names, inode)))
        g_hash_table_insert(walk->names, g_strdup(inode), g_strdup(path + 1));
    return unit_root_is_untouched(walk->root, path, status) || add_file(walk, path, inode, error);
}

static bool add_link(const Walk *walk, int folder, const char *path, GError **error)
{
    g_autofree char *target = fs_read_link(folder, path_name(path), error);
    const Node *input = unit_fs_input(walk->fs, path);
    if (!target || (input && input->kind == SEEN_LINK && g_str_equal(input->value, target)))
        return target;
    Output *output = shape_new(&output_shape);
    *output =
        (Output){g_strdup(path + 1), digest_of(target, strlen(target)), (int64_t)strlen(target), g_strdup(target)};
    g_ptr_array_add(walk->result->outputs, output);
    return true;
}

static bool visit_folder(const Walk *walk, int folder, const char *path, GError **error);

static bool visit(const Walk *walk, int folder, const char *path, GError **error)
{
    struct stat status;
    GHashTable *modes = walk->result->folder_modes;
    if (fstatat(folder, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0 || !path_is_inside(path + 1) ||
        walk->result->outputs->len + walk->folders->len >= MAX_ARTIFACTS)
        return fail(error, FARM_ERROR_TOO_LARGE, "the command wrote too many files, or too deep: '%.200s'", path);
    const Node *input = unit_fs_input(walk->fs, path);
    bool wrote = !input && trace_wrote(walk->trace, path);
    /* The sandbox made these to mount on. */
    if (g_str_equal(path, UNIT_TMP) ||
        (!input && (observation_is_reserved(path, false) || (unit_fs_shows(walk->fs, path) && !wrote))))
        return true;
    if (S_ISLNK(status.st_mode))
        return (!input && g_str_equal(path, "/tmp")) || add_link(walk, folder, path, error);
    if (!S_ISDIR(status.st_mode))
        return !S_ISREG(status.st_mode) || visit_file(walk, path, &status, error);
    if (wrote || (input && input->mode && input->mode != status.st_mode)) {
        g_ptr_array_add(walk->folders, g_strdup(path + 1));
        if (modes)
            g_hash_table_insert(modes, g_strdup(path + 1), g_strdup_printf("%o", status.st_mode & ALLPERMS));
    }
    auto_fd int child = fs_open_folder(folder, path_name(path), error);
    return child >= 0 && visit_folder(walk, child, path, error);
}

static bool visit_folder(const Walk *walk, int folder, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = fs_list(folder, path, error);
    list_each (const char, name, names) {
        g_autofree char *child = path_join(path, name);
        if (!visit(walk, folder, child, error))
            return false;
    }
    return names;
}

/* What a folder held comes before the folder. */
static GStrv find_removed(const UnitRoot *root, const UnitFs *fs)
{
    g_autoptr(GStrvBuilder) removed = g_strv_builder_new();
    const GPtrArray *inputs = unit_fs_inputs(fs);
    for (unsigned i = inputs->len; i > 0; i--) {
        const char *path = ((const Node *)inputs->pdata[i - 1])->path;
        struct stat status;
        if (!path_below(path, UNIT_TMP) && fstatat(unit_root_fd(root), path + 1, &status, AT_SYMLINK_NOFOLLOW) < 0)
            g_strv_builder_add(removed, path + 1);
    }
    return g_strv_builder_end(removed);
}

bool effects_collect(const UnitRoot *root, const UnitFs *fs, const Trace *trace, bool exact, UnitResult *result,
                     Upload *upload, GError **error)
{
    g_autoptr(GPtrArray) folders = text_list_new();
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(int64_t));
    g_autoptr(GHashTable) names = shape_map_new();
    result->outputs = shape_list_new();
    result->folder_modes = exact ? shape_map_new() : NULL;
    result->removed = find_removed(root, fs);
    if (!visit_folder(&(Walk){root, fs, trace, result, upload, folders, times, names}, unit_root_fd(root), "/", error))
        return false;
    result->folders = g_strdupv((GStrv)folders->pdata);
    list_each (Output, output, result->outputs) {
        g_autofree char *inode = output->same_as;
        const char *name = inode ? g_hash_table_lookup(names, inode) : NULL;
        output->same_as = g_strcmp0(name, output->path) == 0 ? NULL : g_strdup(name);
    }
    return true;
}
