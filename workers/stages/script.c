#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/fetch/settings.h"
#include "workers/recipes/recipes.h"
#include "workers/stages/stages.h"

extern const char script_prologue[], script_repositories[];

/* Downloads its blob into the plan, for repositories.sh. */
static bool add_history(Job *job, const Digest *history, GError **error)
{
    const Worker *worker = job->task->worker;
    g_autoptr(GPtrArray) digests = text_list_of(WORDS(history->hex));
    g_autofree char *outside = path_join("plan", history->hex);
    g_autofree char *inside = path_join(LAYOUT_PLAN, history->hex);
    auto_fd int fd = openat(job->workspace, outside, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    job_add_command(job, WORDS("stage", "git"));
    job_add_command(job, WORDS("restore_commit", inside));
    return (fd >= 0 || fail_errno(error, "cannot write '%s'", inside)) &&
           blob_cache_fetch(worker->blobs, job->task->api, digests, error) &&
           store_copy_to(worker->store, history, fd, inside, error);
}

static void add_lines(Job *job, const char *stage, Words lines)
{
    if (lines && *lines)
        job_add_command(job, WORDS("stage", stage));
    strv_each (line, lines)
        job_add_command(job, WORDS("line", line));
}

static void add_test(Job *job)
{
    /* Programs need the libraries that they were linked with. */
    g_autoptr(GPtrArray) libraries = text_list_of(job->toolchain->runtime);
    strv_each (prefix, job->toolchain->site->prefixes->pdata)
        text_list_add_printf(libraries, "%s/lib", prefix);
    strv_each (folder, libraries->pdata) {
        g_autofree char *quoted = g_shell_quote(folder);
        g_string_append_printf(job->script, "export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}%s\n", quoted);
    }
    g_string_append(job->script, PROXY_SPARE_LOOPBACK);
    const char *declared = job->has_hardware ? "true" : "false";
    g_autoptr(GPtrArray) command =
        text_list_of(WORDS("test_where", job->target->can_run ? job->target->can_run : declared));
    text_list_extend(command, job->settings->test);
    job_add_command(job, text_list_words(command));
}

bool script_write(Job *job, GError **error)
{
    const JobRequest *request = job->request;
    g_string_append(g_string_append(job->script, script_prologue), script_repositories);
    if (*request->history.hex && !add_history(job, &request->history, error))
        return false;
    add_lines(job, "prepare", job->settings->prepare);
    if (!recipes_write(job, error))
        return false;
    add_lines(job, "steps", job->settings->steps);
    if (job->settings->test && *job->settings->test)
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
