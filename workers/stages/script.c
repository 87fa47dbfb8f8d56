#include "workers/stages/script.h"

#include "common/base/fs.h"
#include "common/project/survey.h"
#include "workers/job/flags.h"
#include "workers/recipes/recipes.h"
#include "workers/stages/repositories.h"

extern const char script_prologue[];

static void add_lines(Job *job, const char *key)
{
    g_autoptr(GPtrArray) lines = job_words(job, key);
    if (lines->len > 0)
        job_add_command(job, WORDS("stage", key));
    strv_each (line, lines->pdata)
        job_add_command(job, WORDS("line", line));
}

static void add_test(Job *job)
{
    g_autoptr(GPtrArray) lines = job_words(job, "test");
    if (lines->len == 0)
        return;
    /* Programs need the libraries that they were linked with. */
    g_autoptr(GPtrArray) libraries = text_list_new();
    text_list_extend(libraries, job->toolchain->runtime);
    strv_each (prefix, job->toolchain->site->prefixes->pdata)
        text_list_add_printf(libraries, "%s/lib", prefix);
    strv_each (folder, libraries->pdata) {
        g_autofree char *quoted = g_shell_quote(folder);
        g_string_append_printf(job->script, "export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}%s\n", quoted);
    }
    g_autoptr(GPtrArray) command = text_list_new();
    const char *declared = job_has_hardware(job) ? "true" : "false";
    text_list_extend(command, WORDS("test_where", job->target->can_run ? job->target->can_run : declared));
    text_list_extend(command, text_list_words(lines));
    job_add_command(job, text_list_words(command));
}

bool script_write(Job *job, GError **error)
{
    const Recipe *recipe = recipes_find(survey_recipe(job->listing, job->settings));
    if (!recipe)
        return fail(error, FARM_ERROR_SYSTEM, "this worker does not know the recipe; upgrade it");
    strv_each (key, WORDS("sources", "exclude", "produce", "embed", "options", "goals"))
        if (json_object_get(job->settings, key) && !g_strv_contains(recipe->keys, key))
            job_say(job, "'%s' has no effect with the recipe '%s'; 'recipe' in the manifest chooses another", key,
                    recipe->name);

    g_string_prepend(job->script, script_prologue);
    if (!repositories_write(job, error))
        return false;
    add_lines(job, "prepare");
    if (recipe->write && !recipe->write(job, error))
        return false;
    add_lines(job, "steps");
    add_test(job);
    return job_write(job, "job.sh", job->script->str, error);
}

char *script_last_stage(const Job *job)
{
    struct stat status;
    auto_fd int fd = fs_open_file_inside(job->workspace, "home/.stage", &status, NULL);
    g_autoptr(GBytes) text = fd < 0 ? NULL : fs_read_fd(fd, "stage", 32, NULL);
    return text && g_bytes_get_size(text) ? g_strchomp(g_strndup(g_bytes_get_data(text, NULL), g_bytes_get_size(text)))
                                          : g_strdup("build");
}
