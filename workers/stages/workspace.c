#include "workers/stages/workspace.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"

typedef struct {
    WorkspaceVisit visit;
    void *context;
} Walk;

char *workspace_path(const char *inside, const char *folder)
{
    g_autofree char *absolute = g_canonicalize_filename(inside, folder);
    return path_any_holds(WORDS(LAYOUT_SRC, LAYOUT_BUILD, LAYOUT_PREFIX), absolute)
               ? g_strdup(path_below(absolute, LAYOUT_ROOT))
               : NULL;
}

char *workspace_build_folder(const Job *job)
{
    char *path = workspace_path(job_variable(job, "BUILD"), LAYOUT_SRC);
    return path ? path : workspace_path(LAYOUT_BUILD, "/");
}

static bool walk_entry(const Walk *walk, int at, const char *path, bool is_root, GError **error)
{
    struct stat status;
    if (fstatat(at, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0 || !path_is_inside(path) ||
        g_str_equal(path_name(path), ".git"))
        return true;
    if (!S_ISDIR(status.st_mode))
        return is_root || !(S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) ||
               walk->visit(path, &status, walk->context, error);
    auto_fd int folder = fs_open_folder(at, path_name(path), NULL);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, path, NULL);
    if (!names)
        return !error || fail(error, FARM_ERROR_INVALID, "the build left '%s' unreadable", path);
    strv_each (name, names->pdata) {
        g_autofree char *child = path_join(path, name);
        if (!walk_entry(walk, folder, child, false, error))
            return false;
    }
    return true;
}

bool workspace_walk(const Job *job, const char *root, WorkspaceVisit visit, void *context, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(job->workspace, root, false, NULL);
    return parent < 0 || walk_entry(&(Walk){visit, context}, parent, root, true, error);
}

void workspace_note_read(const Job *job, const char *path)
{
    g_autofree char *inside = path_join(LAYOUT_ROOT, path);
    job_watch_read(job->watch, inside);
}

GMappedFile *workspace_map(const Job *job, const char *path)
{
    struct stat status;
    workspace_note_read(job, path);
    auto_fd int fd = fs_open_file_inside(job->workspace, path, &status, NULL);
    return fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
}

GHashTable *workspace_sources(const Job *job)
{
    GHashTable *sources = g_hash_table_new(g_str_hash, g_str_equal);
    list_each (const TreeEntry, entry, job->listing)
        g_hash_table_add(sources, entry->path);
    return sources;
}

bool workspace_is_source(GHashTable *sources, const char *path)
{
    const char *in_tree = path_below(path, path_name(LAYOUT_SRC));
    return in_tree && g_hash_table_contains(sources, in_tree);
}

bool workspace_is_untouched(GHashTable *sources, const char *path, const struct stat *status)
{
    /* checkout.c dates each further copy of a file one second later. */
    return status->st_mtime <= JOB_EPOCH + MAX_TREE_ENTRIES && workspace_is_source(sources, path);
}
