#include "workers/job/job.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/toolchain.h"

#include <string.h>
#include <unistd.h>

void job_say(const Job *job, const char *format, ...)
{
    g_autoptr(GString) line = g_string_new("accelfarm: ");
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(line, format, args);
    va_end(args);
    g_string_append_c(line, '\n');
    lease_log(job->task->lease, line->str, line->len);
}

void job_add_command(Job *job, Words command)
{
    strv_each (word, command)
        text_append_word(job->script, word);
    g_string_append_c(job->script, '\n');
}

void job_append_array(GString *script, const char *name, Words words)
{
    g_string_append_printf(script, "%s=( ", name);
    strv_each (word, words)
        text_append_word(script, word);
    g_string_append(script, " )\n");
}

static int open_plan_parent(const Job *job, const char *name, GError **error)
{
    g_autofree char *path = path_join("plan", name);
    return fs_open_parent_inside(job->workspace, path, true, error);
}

bool job_write(const Job *job, const char *name, const char *text, GError **error)
{
    auto_fd int parent = open_plan_parent(job, name, error);
    if (parent < 0)
        return false;
    auto_fd int fd = openat(parent, path_name(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                            g_str_has_prefix(text, "#!") ? 0755 : 0644);
    const struct timespec times[] = {{JOB_EPOCH, 0}, {JOB_EPOCH, 0}};
    bool written = (fd >= 0 || fail_errno(error, "cannot write '%s'", name)) &&
                   fs_write_all(fd, text, strlen(text), name, error) &&
                   (futimens(fd, times) == 0 || fail_errno(error, "cannot date '%s'", name));
    if (written)
        fs_close_program(&fd);
    return written;
}

bool job_link(const Job *job, const char *name, const char *target, GError **error)
{
    auto_fd int parent = open_plan_parent(job, name, error);
    if (parent < 0)
        return false;
    unlinkat(parent, path_name(name), 0);
    return symlinkat(target, parent, path_name(name)) == 0 || fail_errno(error, "cannot write '%s'", name);
}

GPtrArray *job_words(const Job *job, const char *key)
{
    return json_to_words(json_object_get(job->settings, key));
}

bool job_is_debug(const Job *job)
{
    return g_str_equal(json_text_or(job->settings, "build_type", ""), "debug");
}

bool job_has_hardware(const Job *job)
{
    g_autoptr(json_t) needs = toolchain_test_needs(json_object_get(job->task->request, "settings"));
    return toolchain_can_test(job->toolchain->description, needs);
}

void job_set_variable(Job *job, const char *name, const char *value)
{
    json_object_set_new(job->variables, name, json_string(value));
}

const char *job_variable(const Job *job, const char *name)
{
    return json_text_or(job->variables, name, "");
}

char *job_expand(const Job *job, const char *text)
{
    GString *expanded = g_string_new(NULL);
    for (const char *at = text; *at;) {
        size_t brace = g_str_has_prefix(at, "${");
        size_t length = *at == '$' ? strspn(at + 1 + brace, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_") : 0;
        const json_t *value = length && (!brace || at[2 + length] == '}')
                                  ? json_object_getn(job->variables, at + 1 + brace, length)
                                  : NULL;
        if (value)
            g_string_append(expanded, json_string_value(value));
        else
            g_string_append_c(expanded, *at);
        at += 1 + (value ? length + 2 * brace : 0);
    }
    return g_string_free(expanded, false);
}

GPtrArray *job_expand_list(const Job *job, const char *key)
{
    g_autoptr(GPtrArray) words = job_words(job, key);
    GPtrArray *expanded = text_list_new();
    strv_each (word, words->pdata)
        g_ptr_array_add(expanded, job_expand(job, word));
    return expanded;
}
