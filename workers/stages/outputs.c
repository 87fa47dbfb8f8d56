#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/transfer.h"
#include "common/project/artifact.h"
#include "workers/stages/compile_commands.h"
#include "workers/stages/output_choice.h"
#include "workers/stages/stages.h"
#include "workers/stages/workspace.h"
#include "workers/summary/farm_only.h"
#include "workers/summary/instruction_sets.h"
#include "workers/summary/junit.h"
#include "workers/summary/summary.h"

#include <string.h>

#define MAX_LINK_HOPS 16
/* These keep a job's result small enough to send. */
#define MAX_KERNEL_NAMES 5000
#define MAX_LIBRARY_NAMES 50000

/* Paths here are as in workspace.h. */
typedef struct {
    const Job *job;
    GTree *chosen; /* from output_choice() */
    Upload *upload;
    json_t *summaries, *digests; /* by path */
    Junit *junit;
    size_t kernel_names, library_names;
} Collection;

/* Where the link at `path` leads in the sandbox, or NULL if it is no link. */
static char *follow(const Collection *collection, const char *path)
{
    auto_fd int parent = fs_open_parent_inside(collection->job->workspace, path, false, NULL);
    g_autofree char *target = parent < 0 ? NULL : fs_read_link(parent, path_name(path), NULL);
    g_autofree char *link = path_join(LAYOUT_ROOT, path);
    g_autofree char *folder = g_path_get_dirname(link);
    return target ? g_canonicalize_filename(target, folder) : NULL;
}

/* The name under which a file, or a folder with something in it, is returned; or NULL. */
static const char *returned_as(const Collection *collection, const char *path)
{
    g_autofree char *folder = g_strconcat(path, "/", NULL);
    const Chosen *chosen = g_tree_lookup(collection->chosen, path);
    GTreeNode *next = chosen ? NULL : g_tree_lower_bound(collection->chosen, folder);
    if (next && g_str_has_prefix(g_tree_node_key(next), folder))
        chosen = g_tree_node_value(next);
    size_t start = chosen ? (size_t)(chosen->name - chosen->path) : SIZE_MAX;
    return start > strlen(folder) ? NULL : path + MIN(start, strlen(path));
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

typedef struct {
    const Job *job;
    const char *path;
    bool has_warned;
} Archive;

static GMappedFile *map_member(const char *name, void *context)
{
    Archive *archive = context;
    if (!archive->has_warned)
        job_say(archive->job, "'%s' is a thin archive, which only names its objects; return them too",
                path_name(archive->path));
    archive->has_warned = true;
    g_autofree char *inside = path_join(LAYOUT_ROOT, archive->path);
    g_autofree char *folder = g_path_get_dirname(inside);
    g_autofree char *path = workspace_path(name, folder);
    return path ? workspace_map(archive->job, path) : NULL;
}

static void count_names(json_t *summary, const char *key, size_t *count, size_t most)
{
    *count += json_array_size(json_object_get(summary, key));
    if (*count > most)
        json_object_del(summary, key);
}

/* Borrows from the collection. */
static json_t *summarise(Collection *collection, const char *path, const Digest *digest, GMappedFile *file)
{
    g_autoptr(json_t) key = json_from_bytes(path);
    json_t *summary = json_object_get(collection->summaries, json_string_value(key));
    if (!summary && file) {
        summary = summary_with_members(path, g_mapped_file_get_contents(file), g_mapped_file_get_length(file),
                                       &(MemberFiles){map_member, &(Archive){collection->job, path}});
        json_object_set_new(collection->summaries, json_string_value(key), summary);
        json_object_set_new(collection->digests, json_string_value(key), json_string(digest->hex));
    }
    count_names(summary, "kernels", &collection->kernel_names, MAX_KERNEL_NAMES);
    count_names(summary, "needs", &collection->library_names, MAX_LIBRARY_NAMES);
    return summary;
}

static json_t *describe_file(Collection *collection, const Chosen *chosen, const char *path, GError **error)
{
    const char *name = chosen->name;
    struct stat status;
    Digest digest;
    auto_fd int fd = fs_open_file_inside(collection->job->workspace, path, &status, NULL);
    if (fd < 0)
        return fail_null(error, FARM_ERROR_INVALID,
                         "the output '%s' is unreadable, or a link to something that is not a file of the build", name);
    if (!digest_of_fd(fd, name, &digest, error))
        return NULL;
    upload_add_file(collection->upload, &digest, collection->job->workspace, path);
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    g_autoptr(GError) cause = NULL;
    if (file && chosen->may_list_tests &&
        !junit_read(collection->junit, g_mapped_file_get_contents(file), g_mapped_file_get_length(file), &cause))
        job_say(collection->job, "not all tests in '%s' are counted: %.300s", name, cause->message);
    return json_pack("{so ss sI so* sO*}", "path", json_from_bytes(name), "sha256", digest.hex, "size",
                     (json_int_t)status.st_size, "executable", status.st_mode & S_IXUSR ? json_true() : NULL, "holds",
                     summarise(collection, path, &digest, file));
}

/* A link stays a link where its target is returned too. Otherwise it is returned as the file that it leads to. */
static json_t *describe(Collection *collection, const Chosen *chosen, GError **error)
{
    g_autofree char *path = g_strdup(chosen->path);
    workspace_note_read(collection->job, path);
    for (int hops = 0; hops < MAX_LINK_HOPS; hops++) {
        g_autofree char *absolute = follow(collection, path);
        if (!absolute)
            break;
        g_free(path);
        path = g_strdup(path_below(absolute, LAYOUT_ROOT));
        if (!path)
            return fail_null(error, FARM_ERROR_INVALID, "the output '%s' is a link that leaves the build's folders",
                             chosen->name);
        const char *destination = returned_as(collection, path);
        if (destination)
            return describe_link(chosen->name, destination);
    }
    return describe_file(collection, chosen, path, error);
}

/* Of a job that has failed already, one bad file does not cost the others. */
static json_t *describe_all(Collection *collection, bool has_failed, GError **error)
{
    g_autoptr(json_t) artifacts = json_array();
    int64_t bytes = 0;
    for (GTreeNode *node = g_tree_node_first(collection->chosen); node; node = g_tree_node_next(node)) {
        g_autoptr(GError) cause = NULL;
        json_t *artifact = describe(collection, g_tree_node_value(node), &cause);
        if (artifact)
            json_array_append_new(artifacts, artifact);
        else if (!has_failed)
            return fail_with_null(error, &cause);
        else if (cause)
            job_say(collection->job, "%s", cause->message);
        /* Sparse files and hard links take less room on the worker than on the farm. */
        bytes += json_int(artifact, "size");
        if (bytes > collection->job->task->worker->max_disk)
            return fail_null(error, FARM_ERROR_TOO_LARGE,
                             "the outputs pass the job's disk limit; the worker's --max-disk raises it");
    }
    return g_steal_pointer(&artifacts);
}

static bool collect(const Job *job, ChoiceScope scope, json_t *result, GError **error)
{
    g_autoptr(GTree) chosen = output_choice(job, scope, error);
    g_autoptr(Upload) upload = upload_new();
    g_autoptr(json_t) summaries = json_object(), digests = json_object();
    g_autoptr(Junit) junit = junit_new();
    Collection collection = {job, chosen, upload, summaries, digests, junit};
    bool has_failed = scope != CHOOSE_ALL;
    g_autoptr(json_t) artifacts = chosen ? describe_all(&collection, has_failed, error) : NULL;
    if (!artifacts || !artifacts_check(artifacts, error) || (!has_failed && !verify_artifacts(job, artifacts, error)) ||
        !instruction_sets_add(job, summaries, digests, error) || !transfer_upload(job->task->api, upload, NULL, error))
        return false;
    farm_only_add(job->toolchain, artifacts);
    json_object_set_new(result, "tests", junit_results(junit));
    if (!has_failed || json_array_size(artifacts) > 0)
        json_object_set(result, "artifacts", artifacts);
    return true;
}

static bool salvage(const Job *job, ChoiceScope scope, json_t *result)
{
    g_autoptr(GError) cause = NULL;
    bool collected = collect(job, scope, result, &cause);
    if (cause)
        job_say(job, "the %s are not returned: %s", scope == CHOOSE_REPORTS ? "reports" : "outputs", cause->message);
    return collected;
}

bool outputs_collect(const Job *job, json_t *result, GError **error)
{
    compile_commands_return(job, result);
    g_autoptr(GError) cause = NULL;
    if (collect(job, CHOOSE_ALL, result, &cause))
        return true;
    if (error_is(cause, FARM_ERROR_INVALID) || error_is(cause, FARM_ERROR_TOO_LARGE))
        salvage(job, CHOOSE_REPORTS, result);
    return fail_with(error, &cause);
}

void outputs_salvage(const Job *job, const char *stage, json_t *result)
{
    compile_commands_return(job, result);
    if (!g_str_equal(stage, "test") || !salvage(job, CHOOSE_WHAT_EXISTS, result))
        salvage(job, CHOOSE_REPORTS, result);
}
