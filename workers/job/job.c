#include "workers/job/job.h"

#include "common/base/fs.h"
#include "common/base/path.h"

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
    text_append_words(job->script, command);
    g_string_append_c(job->script, '\n');
}

static int open_plan_parent(const Job *job, const char *name, GError **error)
{
    g_autofree char *path = path_join("plan", name);
    return fs_open_parent_inside(job->workspace, path, true, error);
}

static void note_in_plan(const Job *job, const char *name, const char *text)
{
    strv_each (part, job->plan ? WORDS(name, text) : NULL)
        hasher_add_text(job->plan, part);
}

bool job_write(const Job *job, const char *name, const char *text, GError **error)
{
    note_in_plan(job, name, text);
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
    /* These only mirror what lies beside a compiler's folder, and are followed like any link. */
    if (!path_below(name, "real"))
        note_in_plan(job, name, target);
    unlinkat(parent, path_name(name), 0);
    return symlinkat(target, parent, path_name(name)) == 0 || fail_errno(error, "cannot write '%s'", name);
}

void job_set_variable(Job *job, const char *name, const char *value)
{
    g_hash_table_insert(job->variables, g_strdup(name), g_strdup(value));
}

const char *job_variable(const Job *job, const char *name)
{
    const char *value = g_hash_table_lookup(job->variables, name);
    return value ? value : "";
}

char *job_expand(const Job *job, const char *text)
{
    GString *expanded = g_string_new(NULL);
    for (const char *at = text; *at;) {
        size_t brace = g_str_has_prefix(at, "${");
        size_t length = *at == '$' ? strspn(at + 1 + brace, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_") : 0;
        g_autofree char *name = length && (!brace || at[2 + length] == '}') ? g_strndup(at + 1 + brace, length) : NULL;
        const char *value = name ? g_hash_table_lookup(job->variables, name) : NULL;
        if (value)
            g_string_append(expanded, value);
        else
            g_string_append_c(expanded, *at);
        at += 1 + (value ? length + 2 * brace : 0);
    }
    return g_string_free(expanded, false);
}
