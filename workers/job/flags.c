#include "workers/job/flags.h"

#include "common/base/path.h"
#include "common/compilers/command_line.h"

#include <string.h>

static void ask_for_each_prefix(GPtrArray *words, const Job *job, Ask ask, const char *subfolder)
{
    strv_each (prefix, job->toolchain->site->prefixes->pdata) {
        g_autofree char *folder = path_join(prefix, subfolder);
        traits_ask(job->traits, words, ask, folder);
    }
}

/* Beside the toolchain's own compilers, a project may call the system's, which are of another family. */
static bool is_vendors(const Job *job, const char *compiler)
{
    return traits_obeys(traits_of(compiler), job->traits);
}

void flags_set_up(Job *job)
{
    const JobSettings *settings = job->settings;
    text_list_extend(job->defines, settings->defines);
    if (text_is_among("old-cxx-abi", settings->features))
        text_list_extend(job->defines, WORDS("_GLIBCXX_USE_CXX11_ABI=0"));
    bool by_default = !settings->include && g_str_equal(job->recipe, "sources");
    strv_each (folder, by_default ? WORDS("include", ".") : settings->include) {
        g_autofree char *expanded = job_expand(job, folder);
        g_ptr_array_add(job->includes, g_canonicalize_filename(expanded, job->project));
    }
    text_list_extend(job->link, job->toolchain->link_flags);
    ask_for_each_prefix(job->link, job, ASK_LIBRARY_FOLDER, "lib");
    ask_for_each_prefix(job->link, job, ASK_INDIRECT_FOLDER, "lib");
    text_list_extend(job->link, settings->link);
}

void flags_add_machine(GPtrArray *words, const Job *job, const JobSettings *settings)
{
    traits_ask(job->traits, words, ASK_MACHINE, *settings->arch);
}

void flags_add_cpu(GPtrArray *words, const Job *job, const JobSettings *settings, const char *language)
{
    /* A later -march replaces an earlier one, but not the extensions that came with it. */
    g_autoptr(GPtrArray) own = text_list_new();
    job_settings_add_flags(settings, own, language);
    g_autoptr(CommandLine) line = command_line_parse(job->traits, text_list_words(own), NULL, false);
    if (job->target->add_cpu_flags && !(line->means & MEANS_MACHINE))
        job->target->add_cpu_flags(words, job, settings);
}

void flags_add_host(GPtrArray *words, const Job *job, const JobSettings *settings, const char *compiler)
{
    const Traits *traits = traits_of(compiler);
    text_list_extend(words, job->toolchain->flags);
    if (is_vendors(job, compiler))
        text_list_extend(words, job->toolchain->vendor_flags);
    if (text_is_among("openmp", settings->features))
        traits_ask(traits, words, ASK_OPENMP, NULL);
    if (text_is_among("vectorization-report", settings->features))
        traits_ask(traits, words, ASK_VECTORIZATION_REPORT, NULL);
    traits_ask(traits, words, ASK_DEBUG_PREFIX, LAYOUT_SRC "=.");
    ask_for_each_prefix(words, job, ASK_SYSTEM_INCLUDE, "include");
}

void flags_add_link(GPtrArray *words, const Job *job, const char *compiler)
{
    if (is_vendors(job, compiler))
        text_list_extend(words, job->toolchain->vendor_link_flags);
    text_list_extend(words, text_list_words(job->link));
}

void flags_add_project(GPtrArray *words, const Job *job, const JobSettings *settings, const char *language)
{
    strv_each (define, job->defines->pdata)
        traits_ask(job->traits, words, ASK_DEFINE, define);
    strv_each (folder, job->includes->pdata)
        traits_ask(job->traits, words, ASK_INCLUDE, folder);
    job_settings_add_flags(settings, words, language);
}

void flags_add_language(GPtrArray *words, const Job *job, const JobSettings *settings, const char *compiler,
                        const char *language)
{
    flags_add_host(words, job, settings, compiler);
    if (g_str_equal(language, "cxx") && job->target->add_cxx_flags && is_vendors(job, compiler))
        job->target->add_cxx_flags(words, job, settings);
    flags_add_project(words, job, settings, language);
    /* Fortran looks for modules only where -I says. */
    if (g_str_equal(language, "fortran"))
        ask_for_each_prefix(words, job, ASK_INCLUDE, "include");
}

const char *flags_compiler_for(const Job *job, const char *language)
{
    return toolchain_variable(job->toolchain, g_str_equal(language, "cxx")       ? "CXX"
                                              : g_str_equal(language, "fortran") ? "FC"
                                                                                 : "CC");
}

char *flags_lacks_fortran(const Job *job)
{
    const Toolchain *toolchain = job->toolchain;
    return g_strdup_printf("this worker has no Fortran compiler for %s; on Debian, install gfortran%s%s there",
                           job->target->name, toolchain->cross ? "-" : "", toolchain->cross ? toolchain->triple : "");
}

GPtrArray *flags_host_command(const Job *job, const JobSettings *settings, const char *language, Words defaults)
{
    const char *compiler = flags_compiler_for(job, language);
    GPtrArray *words = text_list_of(WORDS(compiler));
    text_list_extend(words, defaults);
    flags_add_cpu(words, job, settings, language);
    flags_add_language(words, job, settings, compiler, language);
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
