#include "workers/unit/effects.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/artifact.h"

#include <string.h>

typedef struct {
    const UnitRoot *root;
    const UnitFs *fs;
    const Trace *trace;
    json_t *outputs;
    json_t *folders;
    Upload *upload;
    GArray *times;        /* of the files, which come before the links among the outputs */
    json_t *folder_modes; /* NULL unless the caller wants modes */
    json_t *names;        /* for each file that has several, by inode: the one that the others are links to */
} Walk;

static bool keeps_its_file(const Walk *walk, const char *path)
{
    const Node *input = unit_fs_input(walk->fs, path);
    return input && input->mode && !trace_unlinked(walk->trace, path);
}

static char *inode_of(const struct stat *status)
{
    return status->st_nlink > 1 ? g_strdup_printf("%ju", (uintmax_t)status->st_ino) : NULL;
}

static void note_name(const Walk *walk, const char *path, const struct stat *status)
{
    g_autofree char *inode = inode_of(status);
    if (inode && (keeps_its_file(walk, path) || !json_object_get(walk->names, inode)))
        json_object_set_new(walk->names, inode, json_from_bytes(path + 1));
}

static void describe_exactly(const Walk *walk, const char *path, const struct stat *status, json_t *output)
{
    g_autofree char *inode = inode_of(status);
    json_object_set_new(output, "mode", json_integer(status->st_mode & ACCESSPERMS));
    if (keeps_its_file(walk, path))
        json_object_set_new(output, "in_place", json_true());
    else if (inode)
        json_object_set_new(output, "same_as", json_string(inode));
}

static void name_hard_links(const Walk *walk)
{
    json_each (output, walk->outputs) {
        json_t *name = json_object_get(walk->names, json_text_or(output, "same_as", ""));
        if (name && !json_equal(name, json_object_get(output, "path")))
            json_object_set(output, "same_as", name);
        else
            json_object_del(output, "same_as");
    }
}

static bool add_file(const Walk *walk, const char *path, GError **error)
{
    struct stat status;
    Digest digest;
    auto_fd int fd = fs_open_file_inside(unit_root_fd(walk->root), path + 1, &status, error);
    if (fd < 0 || !digest_of_fd(fd, path, &digest, error))
        return false;
    upload_add_file(walk->upload, &digest, unit_root_fd(walk->root), path + 1);
    json_t *output = json_pack("{so ss sI so* so*}", "path", json_from_bytes(path + 1), "sha256", digest.hex, "size",
                               (json_int_t)status.st_size, "executable", status.st_mode & S_IXUSR ? json_true() : NULL,
                               "private", status.st_mode & (S_IRWXG | S_IRWXO) ? NULL : json_true());
    if (walk->folder_modes)
        describe_exactly(walk, path, &status, output);
    /* The caller writes them in this order, so that make finds a program no older than its objects. */
    int64_t time = status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000;
    unsigned at = walk->times->len;
    while (at > 0 && g_array_index(walk->times, int64_t, at - 1) > time)
        at--;
    g_array_insert_val(walk->times, at, time);
    json_array_insert_new(walk->outputs, at, output);
    return true;
}

static bool add_link(const Walk *walk, int folder, const char *path, GError **error)
{
    g_autofree char *target = fs_read_link(folder, path_name(path), error);
    const Node *input = unit_fs_input(walk->fs, path);
    if (target && !(input && input->kind == SEEN_LINK && g_str_equal(input->value, target)))
        json_array_append_new(walk->outputs, json_pack("{so ss sI so}", "path", json_from_bytes(path + 1), "sha256",
                                                       digest_of(target, strlen(target)).hex, "size",
                                                       (json_int_t)strlen(target), "link", json_from_bytes(target)));
    return target;
}

static bool visit_folder(const Walk *walk, int folder, const char *path, GError **error);

static bool visit(const Walk *walk, int folder, const char *path, GError **error)
{
    struct stat status;
    if (fstatat(folder, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0 || !path_is_inside(path + 1) ||
        json_array_size(walk->outputs) + json_array_size(walk->folders) > MAX_ARTIFACTS)
        return fail(error, FARM_ERROR_TOO_LARGE, "the command wrote too many files, or too deep: '%.200s'", path);
    bool input = unit_fs_input(walk->fs, path);
    /* The sandbox made these to mount on. */
    if (g_str_equal(path, UNIT_TMP) || (!input && (observation_is_reserved(path) ||
                                                   (unit_fs_shows(walk->fs, path) && !trace_wrote(walk->trace, path)))))
        return true;
    if (S_ISLNK(status.st_mode))
        return (!input && g_str_equal(path, "/tmp")) || add_link(walk, folder, path, error);
    if (S_ISREG(status.st_mode)) {
        note_name(walk, path, &status);
        return unit_root_is_untouched(walk->root, path, &status) || add_file(walk, path, error);
    }
    if (!S_ISDIR(status.st_mode))
        return true;
    mode_t mode = status.st_mode & ACCESSPERMS;
    if (input ? walk->folder_modes && mode != UNIT_FOLDER_MODE : trace_wrote(walk->trace, path)) {
        json_array_append_new(walk->folders, json_from_bytes(path + 1));
        json_array_append_new(walk->folder_modes, json_integer(mode));
    }
    auto_fd int child = fs_open_folder(folder, path_name(path), error);
    return child >= 0 && visit_folder(walk, child, path, error);
}

static bool visit_folder(const Walk *walk, int folder, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = fs_list(folder, path, error);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *child = path_join(path, name);
        if (!visit(walk, folder, child, error))
            return false;
    }
    return names;
}

/* What a folder held comes before the folder. */
static json_t *find_removed(const UnitRoot *root, const UnitFs *fs)
{
    json_t *removed = json_array();
    const GPtrArray *inputs = unit_fs_inputs(fs);
    for (unsigned i = inputs->len; i > 0; i--) {
        const char *path = ((const Node *)inputs->pdata[i - 1])->path;
        struct stat status;
        if (!path_below(path, UNIT_TMP) && fstatat(unit_root_fd(root), path + 1, &status, AT_SYMLINK_NOFOLLOW) < 0)
            json_array_append_new(removed, json_from_bytes(path + 1));
    }
    return removed;
}

bool effects_collect(const json_t *command, const UnitRoot *root, const UnitFs *fs, const Trace *trace, json_t *result,
                     Upload *upload, GError **error)
{
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(int64_t));
    g_autoptr(json_t) names = json_object();
    json_t *folder_modes = json_object_get(command, "umask") ? json_array() : NULL;
    Walk walk = {root, fs, trace, json_array(), json_array(), upload, times, folder_modes, names};
    json_object_set_new(result, "folder_modes", folder_modes);
    json_object_set_new(result, "outputs", walk.outputs);
    json_object_set_new(result, "folders", walk.folders);
    json_object_set_new(result, "removed", find_removed(root, fs));
    if (!visit_folder(&walk, unit_root_fd(root), "/", error))
        return false;
    name_hard_links(&walk);
    return artifacts_check(walk.outputs, error);
}
