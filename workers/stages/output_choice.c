#include "workers/stages/output_choice.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "workers/stages/built_files.h"
#include "workers/stages/workspace.h"

#include <string.h>

#define NOTHING_INSTALLED                                                                                              \
    "the build installed nothing into $PREFIX; name the files to return with --output, or 'outputs' in the manifest%s"

typedef struct {
    const Job *job;
    GHashTable *sources;
    GTree *chosen;
    bool is_strict;
    /* The glob that is being matched. */
    bool is_report;
    const char *root;
    const char *pattern;        /* from the root */
    bool enters_source_folders; /* as a last resort, for what the build wrote there */
    size_t matches, passed_over;
} Choice;

static void chosen_free(void *data)
{
    g_free(((Chosen *)data)->path);
    g_free(data);
}

/* A glob that looks for a name, such as a program's, may meet a folder of sources that has that name too. One that ends
 * in a bare wildcard asks for all that a folder holds. */
static bool is_by_source_folder(const Choice *choice, const char *path, const char *name)
{
    const char *pattern = choice->pattern, *last = path_name(pattern);
    if (!strpbrk(pattern, "*?[") || !last[strspn(last, "*")] || path_matches(last, path_name(name)))
        return false;
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        g_autofree char *folder = g_strndup(path, (size_t)(slash - path));
        if (path_matches(pattern, folder + (name - path)))
            return workspace_is_source(choice->sources, folder);
    }
    return false;
}

static bool consider(const char *path, const struct stat *status, void *context, GError **error)
{
    Choice *choice = context;
    const char *name = path_below(path, choice->root);
    /* A report that came with the source tells of some other run. */
    bool is_untouched = workspace_is_untouched(choice->sources, path, status);
    if (!path_matches(choice->pattern, name) || (is_untouched && choice->is_report))
        return true;
    if ((is_untouched || !choice->enters_source_folders) && is_by_source_folder(choice, path, name)) {
        choice->passed_over++;
        return true;
    }
    choice->matches++;
    Chosen *chosen = g_tree_lookup(choice->chosen, path);
    if (!chosen) {
        chosen = g_new(Chosen, 1);
        *chosen = (Chosen){g_strdup(path)};
        chosen->name = chosen->path + (name - path);
        g_tree_insert(choice->chosen, chosen->path, chosen);
    }
    chosen->may_list_tests |=
        choice->is_report || (choice->job->settings->test && !is_untouched && g_str_has_suffix(name, ".xml"));
    return g_tree_nnodes(choice->chosen) <= MAX_ARTIFACTS ||
           fail(error, FARM_ERROR_TOO_LARGE,
                "the outputs pass the limit of %d files; pack them into an archive in 'steps'", MAX_ARTIFACTS);
}

static bool match_below(Choice *choice, const char *root, const char *pattern, GError **error)
{
    choice->root = root;
    choice->pattern = pattern;
    const char *in_source = path_below(root, path_name(LAYOUT_SRC));
    /* The folder's own name may hold wildcards. */
    g_autofree char *glob =
        in_source && !strpbrk(in_source, "*?[\\") && *pattern ? path_join(in_source, pattern) : NULL;
    if (in_source)
        job_watch_use(choice->job->watch, glob ? USE_GLOB : USE_ALL_BELOW, glob ? glob : in_source);
    return workspace_walk(choice->job, root, consider, choice, choice->is_strict ? error : NULL) ||
           (!choice->is_strict && fail(error, FARM_ERROR_TOO_LARGE, "they pass the limit of %d files", MAX_ARTIFACTS));
}

static bool match(Choice *choice, const char *given, GError **error)
{
    const char *key = choice->is_report ? "reports" : "outputs";
    g_autofree char *expanded = job_expand(choice->job, given);
    g_autofree char *path = workspace_path(expanded, LAYOUT_SRC);
    if (!path)
        return fail(error, FARM_ERROR_INVALID, "%s: '%s' is not below $SRC, $BUILD or $PREFIX", key, given);
    g_autofree char *build = workspace_build_folder(choice->job);
    g_autofree char *top = g_strndup(path, strcspn(path, "/"));
    bool names_build = g_str_has_prefix(given, "$BUILD") || g_str_has_prefix(given, "${BUILD}");
    const char *root = names_build && path_below(path, build) ? build : top;
    const char *pattern = path_below(path, root);
    choice->matches = choice->passed_over = 0;
    choice->enters_source_folders = false;
    if (!match_below(choice, root, pattern, error) ||
        (choice->matches == 0 && *expanded != '/' && !match_below(choice, build, pattern, error)))
        return false;
    if (choice->passed_over == 0)
        return true;
    job_say(choice->job, "%s: '%s' also names a folder of the source; '%s/**' would return all of that", key, given,
            given);
    choice->enters_source_folders = true;
    return choice->matches > 0 || match_below(choice, root, pattern, error);
}

static bool choose_reports(Choice *choice, GError **error)
{
    choice->is_report = true;
    strv_each (pattern, choice->job->settings->reports) {
        if (!match(choice, pattern, error))
            return false;
        if (choice->matches == 0)
            job_say(choice->job, "reports: '%s' matches no file that the job wrote", pattern);
    }
    return true;
}

static bool choose_outputs(Choice *choice, GError **error)
{
    /* An empty list of outputs asks for none: a job that only tests. */
    Words outputs = choice->job->settings->outputs;
    bool has_reports = g_tree_nnodes(choice->chosen) > 0;
    choice->is_report = false;
    strv_each (pattern, outputs ? outputs : WORDS(LAYOUT_PREFIX)) {
        if (!match(choice, pattern, error))
            return false;
        if (choice->matches > 0 || !choice->is_strict)
            continue;
        g_autofree char *built = built_files_sentence(choice->job, choice->sources);
        if (outputs)
            return fail(error, FARM_ERROR_INVALID, "outputs: '%s' matches no file after the build%s", pattern, built);
        if (!has_reports)
            return fail(error, FARM_ERROR_INVALID, NOTHING_INSTALLED, built);
        job_say(choice->job, NOTHING_INSTALLED, built);
    }
    return true;
}

static int compare_paths(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

GTree *output_choice(const Job *job, ChoiceScope scope, GError **error)
{
    g_autoptr(GTree) chosen = g_tree_new_full(compare_paths, NULL, NULL, chosen_free);
    g_autoptr(GHashTable) sources = workspace_sources(job);
    Choice choice = {job, sources, chosen, scope == CHOOSE_ALL};
    return choose_reports(&choice, error) && (scope == CHOOSE_REPORTS || choose_outputs(&choice, error))
               ? g_steal_pointer(&chosen)
               : NULL;
}
