#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/transfer.h"
#include "common/project/artifact.h"
#include "workers/stages/stages.h"
#include "workers/summary/instruction_sets.h"
#include "workers/summary/summary.h"

#include <string.h>

#define MAX_LINK_HOPS 16
/* Keeps a job's result small enough to send. */
#define MAX_KERNEL_NAMES 5000

/* Paths here are relative to the workspace. An artifact's name is what follows the first folder. */
typedef struct {
    const Job *job;
    GTree *chosen; /* a set of paths */
    Upload *upload;
    json_t *summaries; /* by path */
    size_t kernel_names;
} Collection;

static bool choose_matches(Collection *collection, int at, const char *path, const char *pattern, bool *matched,
                           GError **error)
{
    struct stat status;
    if (fstatat(at, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0 || !path_is_inside(path) ||
        g_str_equal(path_name(path), ".git"))
        return true;
    if (!S_ISDIR(status.st_mode)) {
        if ((S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) && strchr(path, '/') && path_matches(pattern, path)) {
            g_tree_replace(collection->chosen, g_strdup(path), collection);
            *matched = true;
        }
        return g_tree_nnodes(collection->chosen) <= MAX_ARTIFACTS ||
               fail(error, FARM_ERROR_TOO_LARGE,
                    "the outputs pass the limit of %d files; pack them into an archive in 'steps'", MAX_ARTIFACTS);
    }
    auto_fd int folder = fs_open_folder(at, path_name(path), NULL);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, path, NULL);
    if (!names)
        return fail(error, FARM_ERROR_INVALID, "the build left '%s' unreadable", path);
    strv_each (name, names->pdata) {
        g_autofree char *child = path_join(path, name);
        if (!choose_matches(collection, folder, child, pattern, matched, error))
            return false;
    }
    return true;
}

static bool choose_pattern(Collection *collection, const char *given, bool is_default, GError **error)
{
    g_autofree char *expanded = job_expand(collection->job, given);
    g_autofree char *absolute = g_canonicalize_filename(expanded, LAYOUT_SRC);
    const char *pattern = path_below(absolute, LAYOUT_ROOT);
    if (!path_below(absolute, LAYOUT_SRC) && !path_below(absolute, LAYOUT_BUILD) &&
        !path_below(absolute, LAYOUT_PREFIX))
        return fail(error, FARM_ERROR_INVALID, "outputs: '%s' is not below $SRC, $BUILD or $PREFIX", given);
    g_autofree char *root = g_strndup(pattern, strcspn(pattern, "/"));
    bool matched = false;
    if (!choose_matches(collection, collection->job->workspace, root, pattern, &matched, error))
        return false;
    if (!matched && is_default)
        return fail(error, FARM_ERROR_INVALID,
                    "the build installed nothing into $PREFIX; name the files to return with --output, or 'outputs' in "
                    "the manifest");
    return matched || fail(error, FARM_ERROR_INVALID, "outputs: '%s' matches no file after the build", given);
}

/* Where the link at `path` leads in the sandbox, or NULL if it is no link. */
static char *follow(const Collection *collection, const char *path)
{
    auto_fd int parent = fs_open_parent_inside(collection->job->workspace, path, false, NULL);
    g_autofree char *target = parent < 0 ? NULL : fs_read_link(parent, path_name(path), NULL);
    g_autofree char *link = path_join(LAYOUT_ROOT, path);
    g_autofree char *folder = g_path_get_dirname(link);
    return target ? g_canonicalize_filename(target, folder) : NULL;
}

static bool is_returned(const Collection *collection, const char *path)
{
    g_autofree char *folder = g_strconcat(path, "/", NULL);
    GTreeNode *next = g_tree_lower_bound(collection->chosen, folder);
    return g_tree_lookup(collection->chosen, path) || (next && g_str_has_prefix(g_tree_node_key(next), folder));
}

static const char *artifact_name(const char *path)
{
    const char *slash = strchrnul(path, '/');
    return slash + (*slash != '\0');
}

static json_t *describe_link(const char *name, const char *destination)
{
    g_auto(GStrv) from = g_strsplit(name, "/", -1);
    g_auto(GStrv) to = g_strsplit(destination, "/", -1);
    size_t shared = 0;
    while (from[shared + 1] && g_strcmp0(from[shared], to[shared]) == 0)
        shared++;
    g_autoptr(GString) up = g_string_new(NULL);
    for (size_t i = shared; from[i + 1]; i++)
        g_string_append(up, "../");
    g_autofree char *down = g_strjoinv("/", to + shared);
    const char *target = *g_string_append(up, down)->str ? up->str : ".";
    return json_pack("{so ss sI so}", "path", json_from_bytes(name), "sha256", digest_of(target, strlen(target)).hex,
                     "size", (json_int_t)strlen(target), "link", json_from_bytes(target));
}

static json_t *summarise(Collection *collection, const char *path, int fd)
{
    g_autoptr(json_t) key = json_from_bytes(path);
    json_t *summary = json_object_get(collection->summaries, json_string_value(key));
    if (summary)
        return json_incref(summary);
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    summary = file ? summary_of(path, g_mapped_file_get_contents(file), g_mapped_file_get_length(file)) : NULL;
    collection->kernel_names += json_array_size(json_object_get(summary, "kernels"));
    if (collection->kernel_names > MAX_KERNEL_NAMES)
        json_object_del(summary, "kernels");
    json_object_set(collection->summaries, json_string_value(key), summary);
    return summary;
}

static json_t *describe_file(Collection *collection, const char *name, const char *path, GError **error)
{
    struct stat status;
    Digest digest;
    auto_fd int fd = fs_open_file_inside(collection->job->workspace, path, &status, NULL);
    if (fd < 0)
        return fail_null(error, FARM_ERROR_INVALID,
                         "the output '%s' is unreadable, or a link to something that is not a file of the build", name);
    if (!digest_of_fd(fd, name, &digest, error))
        return NULL;
    upload_add_file(collection->upload, &digest, collection->job->workspace, path);
    return json_pack("{so ss sI so* so*}", "path", json_from_bytes(name), "sha256", digest.hex, "size",
                     (json_int_t)status.st_size, "executable", status.st_mode & S_IXUSR ? json_true() : NULL, "holds",
                     summarise(collection, path, fd));
}

/* A link stays a link where its target is returned too. Otherwise it is returned as the file that it leads to. */
static json_t *describe(Collection *collection, const char *chosen, GError **error)
{
    g_autofree char *path = g_strdup(chosen);
    for (int hops = 0; hops < MAX_LINK_HOPS; hops++) {
        g_autofree char *absolute = follow(collection, path);
        if (!absolute)
            break;
        g_free(path);
        path = g_strdup(path_below(absolute, LAYOUT_ROOT));
        if (!path)
            return fail_null(error, FARM_ERROR_INVALID, "the output '%s' is a link that leaves the build's folders",
                             artifact_name(chosen));
        if (is_returned(collection, path))
            return describe_link(artifact_name(chosen), artifact_name(path));
    }
    return describe_file(collection, artifact_name(chosen), path, error);
}

static int compare_paths(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static json_t *collect(const Job *job, GError **error)
{
    g_autoptr(GTree) chosen = g_tree_new_full(compare_paths, NULL, g_free, NULL);
    g_autoptr(Upload) upload = upload_new();
    g_autoptr(json_t) summaries = json_object();
    Collection collection = {job, chosen, upload, summaries};
    /* An empty list of outputs asks for none: a job that only tests. */
    bool is_default = !job->settings->outputs;
    strv_each (pattern, is_default ? WORDS(LAYOUT_PREFIX) : job->settings->outputs)
        if (!choose_pattern(&collection, pattern, is_default, error))
            return NULL;

    g_autoptr(json_t) artifacts = json_array();
    int64_t bytes = 0;
    for (GTreeNode *node = g_tree_node_first(chosen); node; node = g_tree_node_next(node)) {
        json_t *artifact = describe(&collection, g_tree_node_key(node), error);
        if (json_array_append_new(artifacts, artifact) < 0)
            return NULL;
        /* Sparse files and hard links take less room on the worker than on the farm. */
        bytes += json_int(artifact, "size");
        if (bytes > job->task->worker->max_disk)
            return fail_null(error, FARM_ERROR_TOO_LARGE,
                             "the outputs pass the job's disk limit; the worker's --max-disk raises it");
    }
    return artifacts_check(artifacts, error) && verify_artifacts(job, artifacts, error) &&
                   instruction_sets_add(job, summaries, error) && transfer_upload(job->task->api, upload, NULL, error)
               ? g_steal_pointer(&artifacts)
               : NULL;
}

bool outputs_collect(const Job *job, json_t *result, GError **error)
{
    return json_object_set_new(result, "artifacts", collect(job, error)) == 0;
}

void outputs_salvage(const Job *job G_GNUC_UNUSED, const char *stage G_GNUC_UNUSED, json_t *result G_GNUC_UNUSED)
{
}
