#include "workers/job/wrappers.h"

#include "common/base/path.h"
#include "common/project/wrapper.h"
#include "workers/job/flags.h"

static GStrv to_strv(GPtrArray *words)
{
    return words ? (GStrv)g_ptr_array_free(words, false) : NULL;
}

bool wrappers_write(Job *job, const char *variable, const char *name, const char *language, WrapperCommand command,
                    GError **error)
{
    g_autoptr(Wrapper) wrapper = shape_new(&wrapper_shape);
    *wrapper = (Wrapper){to_strv(command(job, job->settings, language, error)), g_strdupv((GStrv)job->link->pdata),
                         shape_list_new()};
    if (!wrapper->command)
        return false;
    wrapper->lacks_seed = g_strcmp0(*wrapper->command, job->toolchain->unseeded) == 0;
    list_each (const TreeEntry, entry, job->settings->files->len ? job->listing : NULL) {
        const char *path = path_below(entry->path, job->subdir);
        const JobSettings *own = path && target_language_of(path) ? job_settings_for(job->settings, path) : NULL;
        if (!own || own == job->settings)
            continue;
        WrapperException *exception = shape_new(&wrapper_exception_shape);
        g_ptr_array_add(wrapper->exceptions, exception);
        *exception =
            (WrapperException){path_join(LAYOUT_SRC, entry->path), to_strv(command(job, own, language, error))};
        if (!exception->command)
            return false;
    }
    g_autoptr(json_t) json = shape_encode(&wrapper_shape, wrapper);
    g_autofree char *text = json_canonical(json);
    g_autofree char *script = g_strconcat(WRAPPER_FIRST_LINE, text, "\n", NULL);
    g_autofree char *file = path_join("bin", name ? name : path_name(*wrapper->command));
    g_autofree char *path = path_join(LAYOUT_PLAN, file);
    job_set_variable(job, variable, path);
    return job_write(job, file, script, error);
}

bool wrappers_set_build_type(const Job *job)
{
    return g_strv_contains(WORDS("make", "script"), job->recipe);
}

static GPtrArray *host_command(const Job *job, const JobSettings *settings, const char *language,
                               GError **error G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) defaults = text_list_new();
    if (wrappers_set_build_type(job))
        traits_ask(job->traits, defaults, job->debug ? ASK_DEBUG : ASK_RELEASE, NULL);
    return flags_host_command(job, settings, language, text_list_words(defaults));
}

bool wrappers_write_host(Job *job, GError **error)
{
    if (!wrappers_write(job, "CXX", NULL, "cxx", host_command, error) ||
        !wrappers_write(job, "CC", NULL, "c", host_command, error))
        return false;
    job_set_variable(job, "LD", job_variable(job, "CC"));
    /* In a cross build, the usual names stay those of the compilers for this machine. */
    return job->toolchain->cross || (job_link(job, "bin/cc", job_variable(job, "CC"), error) &&
                                     job_link(job, "bin/c++", job_variable(job, "CXX"), error));
}
