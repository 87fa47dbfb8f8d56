#include "workers/job/flags.h"

#include "common/base/path.h"

#include <string.h>

static void ask_for_each_prefix(GPtrArray *words, const Job *job, Ask ask, const char *subfolder)
{
    strv_each (prefix, job->toolchain->site->prefixes->pdata) {
        g_autofree char *folder = path_join(prefix, subfolder);
        traits_ask(job->traits, words, ask, folder);
    }
}

void flags_set_up(Job *job)
{
    const JobSettings *settings = job->settings;
    text_list_extend(job->defines, settings->defines);
    if (text_is_among("old-cxx-abi", settings->features))
        text_list_extend(job->defines, WORDS("_GLIBCXX_USE_CXX11_ABI=0"));
    bool by_default = !settings->include && g_str_equal(job->recipe, "sources");
    strv_each (folder, by_default ? WORDS("include", ".") : settings->include)
        g_ptr_array_add(job->includes, g_canonicalize_filename(folder, job->project));
    text_list_extend(job->link, job->toolchain->link_flags);
    ask_for_each_prefix(job->link, job, ASK_LIBRARY_FOLDER, "lib");
    ask_for_each_prefix(job->link, job, ASK_INDIRECT_FOLDER, "lib");
    text_list_extend(job->link, settings->link);
}

void flags_add_machine(GPtrArray *words, const Job *job, const JobSettings *settings)
{
    traits_ask(job->traits, words, ASK_MACHINE, *settings->arch);
}

void flags_add_host(GPtrArray *words, const Job *job, const JobSettings *settings)
{
    text_list_extend(words, job->toolchain->flags);
    if (job->target->add_host_flags)
        job->target->add_host_flags(words, job, settings);
    if (text_is_among("openmp", settings->features))
        traits_ask(job->traits, words, ASK_OPENMP, NULL);
    if (text_is_among("vectorization-report", settings->features))
        traits_ask(job->traits, words, ASK_VECTORIZATION_REPORT, NULL);
    traits_ask(job->traits, words, ASK_DEBUG_PREFIX, LAYOUT_SRC "=.");
    ask_for_each_prefix(words, job, ASK_SYSTEM_INCLUDE, "include");
}

void flags_add_project(GPtrArray *words, const Job *job, const JobSettings *settings, const char *language)
{
    strv_each (define, job->defines->pdata)
        traits_ask(job->traits, words, ASK_DEFINE, define);
    strv_each (folder, job->includes->pdata)
        traits_ask(job->traits, words, ASK_INCLUDE, folder);
    job_settings_add_flags(settings, words, language);
}

GPtrArray *flags_host_command(const Job *job, const JobSettings *settings, const char *language, Words defaults)
{
    bool cxx = g_str_equal(language, "cxx");
    GPtrArray *words = text_list_of(WORDS(toolchain_variable(job->toolchain, cxx ? "CXX" : "CC")));
    text_list_extend(words, defaults);
    flags_add_host(words, job, settings);
    if (cxx && job->target->add_cxx_flags)
        job->target->add_cxx_flags(words, job, settings);
    flags_add_project(words, job, settings, language);
    return words;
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
