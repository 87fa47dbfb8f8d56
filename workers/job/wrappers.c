#include "workers/job/wrappers.h"

#include "common/path.h"
#include "common/survey.h"
#include "common/target.h"
#include "workers/job/environment.h"
#include "workers/job/flags.h"
#include "workers/scripts.h"

/* One case for each source that `files` gives settings of its own. */
static bool append_exceptions(GString *script, const Job *job, const char *language, WrapperCommand command,
                              GError **error)
{
    g_string_append(script, "choose() {\ncase $1 in\n");
    for (unsigned i = 0; i < job->listing->len; i++) {
        const TreeEntry *entry = job->listing->pdata[i];
        const char *path = path_below(entry->path, survey_subdir(job->settings));
        g_autoptr(json_t) settings = path && target_language_of(path) ? flags_settings_for(job, path) : NULL;
        if (!settings || settings == job->settings)
            continue;
        g_autoptr(GPtrArray) words = text_list_new();
        if (!command(words, job, settings, language, error))
            return false;
        g_autofree char *absolute = path_join(LAYOUT_SRC, entry->path);
        text_append_word(script, absolute);
        job_append_array(g_string_append(script, ") "), "compiler", text_list_words(words));
        g_string_append(script, ";;\n");
    }
    g_string_append(script, "esac\n}\n");
    return true;
}

bool wrappers_write(Job *job, const char *variable, const char *language, WrapperCommand command, Words link,
                    GError **error)
{
    g_autoptr(GPtrArray) words = text_list_new();
    if (!command(words, job, job->settings, language, error))
        return false;
    g_autoptr(GString) script = g_string_new("#!/bin/bash\n");
    g_string_append_printf(script, "language=%s\n", language);
    job_append_array(script, "compiler", text_list_words(words));
    job_append_array(script, "link", link);
    if (json_object_size(json_object_get(job->settings, "files")) &&
        !append_exceptions(script, job, language, command, error))
        return false;
    g_string_append(script, script_compile);

    g_autofree char *name = path_join("bin", path_name(words->pdata[0]));
    g_autofree char *path = path_join(LAYOUT_PLAN, name);
    environment_set(job, variable, path);
    return job_write(job, name, script->str, error);
}

bool wrappers_set_build_type(const Job *job)
{
    return g_strv_contains(WORDS("make", "script"), survey_recipe(job->listing, job->settings));
}

static bool host_command(GPtrArray *words, const Job *job, const json_t *settings, const char *language,
                         GError **error G_GNUC_UNUSED)
{
    flags_add_compiler(words, job, settings, language);
    if (wrappers_set_build_type(job)) {
        g_autoptr(GPtrArray) defaults = text_list_new();
        flags_add_build_type(defaults, job);
        for (unsigned i = 0; i < defaults->len; i++)
            g_ptr_array_insert(words, (int)i + 1, g_strdup(defaults->pdata[i]));
    }
    return true;
}

bool wrappers_write_host(Job *job, GError **error)
{
    g_autoptr(GPtrArray) link = text_list_new();
    flags_add_link(link, job);
    if (!wrappers_write(job, "CXX", "cxx", host_command, text_list_words(link), error) ||
        !wrappers_write(job, "CC", "c", host_command, text_list_words(link), error))
        return false;
    environment_set(job, "LD", environment_get(job, "CC"));
    /* In a cross build, the usual names stay those of the compilers for this machine. */
    return toolchain_fact(job->toolchain, "cross") || (job_link(job, "bin/cc", environment_get(job, "CC"), error) &&
                                                       job_link(job, "bin/c++", environment_get(job, "CXX"), error));
}
