#include "workers/recipes/selection.h"

#include "common/base/path.h"
#include "common/project/survey.h"
#include "common/project/target.h"

#include <string.h>

static void source_free(void *data)
{
    Source *source = data;
    g_free(source->path);
    g_free(source->absolute);
    g_free(source->stem);
    g_free(source->id);
    json_decref(source->settings);
    g_free(source);
}

static Source *source_new(const Job *job, const char *path)
{
    Source *source = g_new(Source, 1);
    *source = (Source){g_strdup(path), path_join(job->project, path), path_strip_extension(path),
                       NULL,           target_language_of(path),      flags_settings_for(job, path)};
    g_autofree char *name =
        g_strcanon(g_strndup(path_name(source->stem), 40), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    source->id = g_strdup_printf("obj/%s_%.10s", name, digest_of(path, strlen(path)).hex);
    return source;
}

static bool can_build(const Job *job, const char *path)
{
    Words kernels = target_find(job->target->name)->kernel_extensions;
    if (g_str_equal(path_extension(path), ".h"))
        return json_has_word(json_object_get(job->settings, "produce"), "embed");
    const char *language = target_language_of(path);
    return language && (g_strv_contains(WORDS("c", "cxx", "asm"), language) ||
                        (kernels && g_strv_contains(kernels, path_extension(path))));
}

/* Removes the patterns that match from `unused`, where that is given. */
static bool matches_any(Words patterns, const char *path, json_t *unused)
{
    bool matched = false;
    strv_each (pattern, patterns) {
        if (path_matches(pattern, path)) {
            matched = true;
            json_object_del(unused, pattern);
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
    for (unsigned i = 0; i < sources->len; i++) {
        Source *source = sources->pdata[i], *other = g_hash_table_lookup(first_with, source->stem);
        if (source->language && !other)
            g_hash_table_insert(first_with, g_strdup(source->stem), source);
        for (int n = 0; source->language && other && n < 2; n++) {
            Source *clashing = n ? other : source;
            g_free(clashing->stem);
            clashing->stem = g_strdup(clashing->path);
        }
    }
}

static bool check_link(const TreeEntry *entry, GError **error)
{
    return !entry->target || path_link_is_inside(entry->path, entry->target) ||
           fail(error, FARM_ERROR_INVALID,
                "the source '%s' is a link to '%s', outside the project; build a folder that holds both, with 'subdir'",
                entry->path, entry->target);
}

GPtrArray *selection_find(const Job *job, GError **error)
{
    g_autoptr(GPtrArray) wanted = job_words(job, "sources");
    g_autoptr(GPtrArray) excluded = job_words(job, "exclude");
    if (wanted->len == 0)
        text_list_extend(wanted, WORDS("**/*.*"));
    g_autoptr(json_t) unused = json_object();
    strv_each (pattern, wanted->pdata)
        json_object_set_new(unused, pattern, json_true());

    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func(source_free);
    for (unsigned i = 0; i < job->listing->len; i++) {
        const TreeEntry *entry = job->listing->pdata[i];
        const char *path = path_below(entry->path, survey_subdir(job->settings));
        if (!path || entry->kind == TREE_FOLDER || !can_build(job, path) ||
            !matches_any(text_list_words(wanted), path, unused) || matches_any(text_list_words(excluded), path, NULL))
            continue;
        if (!check_link(entry, error))
            return NULL;
        g_ptr_array_add(sources, source_new(job, path));
    }

    /* One list of patterns often serves several targets, so one that matches nothing here may be right. */
    g_autoptr(GPtrArray) idle = text_list_new();
    json_each_member (pattern, unused)
        text_list_add_printf(idle, "'%s'", pattern);
    g_autofree char *list = text_join(", ", text_list_words(idle));
    if (sources->len == 0) {
        fail(error, FARM_ERROR_INVALID, "sources: no file that %s can build matches %s; ignored files are left out",
             job->target->name, idle->len ? list : "once 'exclude' is applied");
        return NULL;
    }
    if (idle->len > 0)
        job_say(job, "sources: no file that %s can build matches %s", job->target->name, list);
    g_ptr_array_sort(sources, compare_sources);
    separate_stems(sources);
    return g_steal_pointer(&sources);
}
