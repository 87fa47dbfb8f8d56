#include "workers/job/wrappers.h"

#include "common/base/path.h"
#include "common/project/survey.h"
#include "common/project/target.h"
#include "common/project/wrapper.h"
#include "workers/job/flags.h"

static GStrv make_command(const Job *job, const json_t *settings, const char *language, WrapperCommand command,
                          GError **error)
{
    g_autoptr(GPtrArray) words = text_list_new();
    return command(words, job, settings, language, error) ? g_strdupv((GStrv)words->pdata) : NULL;
}

/* One for each source that `files` gives settings of its own. */
static bool add_exceptions(Wrapper *wrapper, const Job *job, const char *language, WrapperCommand command,
                           GError **error)
{
    wrapper->exceptions = shape_list_new();
    list_each (const TreeEntry, entry,
               json_object_size(json_object_get(job->settings, "files")) ? job->listing : NULL) {
        const char *path = path_below(entry->path, survey_subdir(job->settings));
        g_autoptr(json_t) settings = path && target_language_of(path) ? flags_settings_for(job, path) : NULL;
        if (!settings || settings == job->settings)
            continue;
        WrapperException *exception = shape_new(&wrapper_exception_shape);
        g_ptr_array_add(wrapper->exceptions, exception);
        *exception = (WrapperException){path_join(LAYOUT_SRC, entry->path),
                                        make_command(job, settings, language, command, error)};
        if (!exception->command)
            return false;
    }
    return true;
}

bool wrappers_write(Job *job, const char *variable, const char *language, WrapperCommand command, Words link,
                    GError **error)
{
    g_autoptr(Wrapper) wrapper = shape_new(&wrapper_shape);
    *wrapper = (Wrapper){make_command(job, job->settings, language, command, error), g_strdupv((GStrv)link),
                         .lacks_seed = g_str_equal(language, "cuda") && !job->toolchain->seeded};
    if (!wrapper->command || !add_exceptions(wrapper, job, language, command, error))
        return false;
    g_autoptr(json_t) json = shape_encode(&wrapper_shape, wrapper);
    g_autofree char *text = json_canonical(json);
    g_autofree char *script = g_strconcat(WRAPPER_FIRST_LINE, text, "\n", NULL);
    g_autofree char *name = path_join("bin", path_name(*wrapper->command));
    g_autofree char *path = path_join(LAYOUT_PLAN, name);
    job_set_variable(job, variable, path);
    return job_write(job, name, script, error);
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
    job_set_variable(job, "LD", job_variable(job, "CC"));
    /* In a cross build, the usual names stay those of the compilers for this machine. */
    return job->toolchain->cross || (job_link(job, "bin/cc", job_variable(job, "CC"), error) &&
                                     job_link(job, "bin/c++", job_variable(job, "CXX"), error));
}
