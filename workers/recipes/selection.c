/* Which of a project's files the sources recipe builds. */
#include "common/base/path.h"
#include "workers/recipes/plan.h"

#include <string.h>

static void source_free(void *data)
{
    Source *source = data;
    g_free(source->path);
    g_free(source->absolute);
    g_free(source->stem);
    g_free(source->id);
    g_ptr_array_unref(source->after);
    g_free(source);
}

static Source *source_new(const Job *job, const char *path)
{
    Source *source = g_new(Source, 1);
    *source = (Source){g_strdup(path), path_join(job->project, path), path_strip_extension(path),
                       NULL,           target_language_of(path),      job_settings_for(job->settings, path),
                       text_list_new()};
    g_autofree char *name =
        g_strcanon(g_strndup(path_name(source->stem), 40), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    source->id = g_strdup_printf("obj/%s_%.10s", name, digest_of(path, strlen(path)).hex);
    return source;
}

static bool can_build(const Plan *plan, const char *path)
{
    if (g_str_equal(path_extension(path), ".h"))
        return plan_wants(plan, "embed");
    return target_is_host_language(target_language_of(path)) ||
           text_is_among(path_extension(path), target_find(plan->job->target->name)->kernel_extensions);
}

/* Adds the patterns that match to `used`. */
static bool matches_any(Words patterns, const char *path, GPtrArray *used)
{
    bool matched = false;
    strv_each (pattern, patterns) {
        if (path_matches(pattern, path)) {
            matched = true;
            text_list_add_once(used, pattern);
        }
    }
    return matched;
}

static int compare_sources(const void *a, const void *b)
{
    return strcmp((*(Source *const *)a)->path, (*(Source *const *)b)->path);
}

static void separate_stems(GPtrArray *sources)
{
    g_autoptr(GHashTable) first_with = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    list_each (Source, source, sources) {
        Source *other = g_hash_table_lookup(first_with, source->stem);
        if (source->language && !other)
            g_hash_table_insert(first_with, g_strdup(source->stem), source);
        for (int n = 0; source->language && other && n < 2; n++) {
            Source *clashing = n ? other : source;
            g_free(clashing->stem);
            clashing->stem = g_strdup(clashing->path);
        }
    }
}

GPtrArray *selection_find(const Plan *plan, GError **error)
{
    const Job *job = plan->job;
    Words given = job->settings->sources, wanted = given && *given ? given : WORDS("**/*.*");
    g_autoptr(GPtrArray) used = text_list_new(), sources = g_ptr_array_new_with_free_func(source_free);
    list_each (const TreeEntry, entry, job->listing) {
        const char *path = path_below(entry->path, job->subdir);
        if (!path || entry->kind == TREE_FOLDER || !can_build(plan, path) || !matches_any(wanted, path, used) ||
            matches_any(job->settings->exclude, path, used))
            continue;
        if (entry->target && !path_link_is_inside(entry->path, entry->target))
            return fail_null(
                error, FARM_ERROR_INVALID,
                "the source '%s' is a link to '%s', outside the project; build a folder that holds both, with 'subdir'",
                entry->path, entry->target);
        g_ptr_array_add(sources, source_new(job, path));
    }

    /* One list of patterns often serves several targets, so one that matches nothing here may be right. */
    g_autoptr(GPtrArray) idle = text_list_new();
    strv_each (pattern, wanted)
        if (!text_is_among(pattern, text_list_words(used)))
            text_list_add_printf(idle, "'%s'", pattern);
    g_autofree char *list = text_join(", ", text_list_words(idle));
    if (sources->len == 0)
        return fail_null(error, FARM_ERROR_INVALID,
                         "sources: no file that %s can build matches %s; ignored files are left out", job->target->name,
                         idle->len ? list : "once 'exclude' is applied");
    if (idle->len > 0)
        job_say(job, "sources: no file that %s can build matches %s", job->target->name, list);
    g_ptr_array_sort(sources, compare_sources);
    separate_stems(sources);
    return g_steal_pointer(&sources);
}
