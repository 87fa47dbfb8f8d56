#include "workers/job/flags.h"

#include "common/base/path.h"
#include "common/compilers/traits.h"
#include "common/project/survey.h"

#include <string.h>

static void add_list(GPtrArray *words, const json_t *list)
{
    g_ptr_array_extend_and_steal(words, json_to_words(list));
}

json_t *flags_settings_for(const Job *job, const char *path)
{
    const json_t *files = json_object_get(job->settings, "files");
    const char *best = NULL;
    json_each_member (pattern, files)
        if ((!best || strlen(pattern) > strlen(best)) && path_matches(pattern, path))
            best = pattern;
    if (!best)
        return json_incref(job->settings);
    json_t *settings = json_copy(job->settings);
    json_object_update(settings, json_object_get(files, best));
    return settings;
}

void flags_add_given(GPtrArray *words, const json_t *settings, const char *language)
{
    strv_each (key, WORDS("all", language))
        add_list(words, json_object_get(json_object_get(settings, "flags"), key));
}

void flags_add_build_type(GPtrArray *words, const Job *job)
{
    text_list_extend(words, job_is_debug(job) ? WORDS("-O0", "-g") : WORDS("-O3", "-DNDEBUG"));
}

GPtrArray *flags_defines(const Job *job)
{
    GPtrArray *defines = job_words(job, "defines");
    if (manifest_has_feature(job->settings, "old-cxx-abi"))
        text_list_extend(defines, WORDS("_GLIBCXX_USE_CXX11_ABI=0"));
    return defines;
}

GPtrArray *flags_include_folders(const Job *job)
{
    g_autoptr(GPtrArray) given = job_words(job, "include");
    GPtrArray *folders = text_list_new();
    strv_each (folder, given->pdata)
        g_ptr_array_add(folders, g_canonicalize_filename(folder, job->project));
    if (!json_object_get(job->settings, "include") &&
        g_str_equal(survey_recipe(job->listing, job->settings), "sources")) {
        text_list_add_printf(folders, "%s/include", job->project);
        text_list_extend(folders, WORDS(job->project));
    }
    return folders;
}

void flags_add_host(GPtrArray *words, const Job *job, const json_t *settings)
{
    text_list_extend(words, job->toolchain->flags);
    if (job->target->add_host_flags)
        job->target->add_host_flags(words, settings);
    if (manifest_has_feature(settings, "openmp"))
        text_list_extend(words, WORDS("-fopenmp"));
    if (manifest_has_feature(settings, "vectorization-report"))
        traits_ask(traits_of(toolchain_variable(job->toolchain, "CC")), words, ASK_VECTORIZATION_REPORT, NULL);
    text_list_extend(words, WORDS("-fdebug-prefix-map=" LAYOUT_SRC "=."));
    strv_each (prefix, job->toolchain->site->prefixes->pdata)
        text_list_add_printf(words, "-idirafter%s/include", prefix);
}

void flags_add_compiler(GPtrArray *words, const Job *job, const json_t *settings, const char *language)
{
    g_autoptr(GPtrArray) defines = flags_defines(job);
    g_autoptr(GPtrArray) folders = flags_include_folders(job);
    bool cxx = g_str_equal(language, "cxx");
    text_list_extend(words, WORDS(toolchain_variable(job->toolchain, cxx ? "CXX" : "CC")));
    flags_add_host(words, job, settings);
    if (cxx && job->target->add_cxx_flags)
        job->target->add_cxx_flags(words, settings);
    strv_each (define, defines->pdata)
        text_list_add_printf(words, "-D%s", define);
    strv_each (folder, folders->pdata)
        text_list_add_printf(words, "-I%s", folder);
    flags_add_given(words, settings, language);
}

void flags_add_link(GPtrArray *words, const Job *job)
{
    text_list_extend(words, job->toolchain->link_flags);
    strv_each (prefix, job->toolchain->site->prefixes->pdata) {
        text_list_add_printf(words, "-L%s/lib", prefix);
        text_list_add_printf(words, "-Wl,-rpath-link,%s/lib", prefix);
    }
    add_list(words, json_object_get(job->settings, "link"));
}

bool flags_is_plain(const char *text)
{
    return !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=./")];
}

char *flags_plain_path(const Job *job, const char *path, GError **error)
{
    if (flags_is_plain(path))
        return g_strdup(path);
    g_autofree char *name = g_strdup_printf("links/%.16s", digest_of(path, strlen(path)).hex);
    return job_link(job, name, path, error) ? path_join(LAYOUT_PLAN, name) : NULL;
}

void flags_append_define(GString *source, const char *define)
{
    const char *equals = strchrnul(define, '=');
    g_string_append_printf(source, "#define %.*s %s\n", (int)(equals - define), define, *equals ? equals + 1 : "1");
}
