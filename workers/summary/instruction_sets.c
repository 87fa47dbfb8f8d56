#include "workers/summary/instruction_sets.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/summary/wheel.h"

#include <string.h>
#include <unistd.h>

extern const char script_disassemble[];

#define SECONDS 120
#define THIN_ARCHIVE "!<thin>"
/* For all of a job's wheels. More would not be disassembled in time. */
#define MAX_UNPACKED (4 * GIB)

static bool run(const Job *job, GString *answers, Outcome *outcome, GError **error)
{
    g_autoptr(Sandbox) sandbox = toolchain_sandbox(job->toolchain, NULL);
    toolchain_mount(job->toolchain, sandbox);
    strv_each (folder, WORDS(LAYOUT_SRC, LAYOUT_BUILD, LAYOUT_PREFIX, LAYOUT_PLAN)) {
        g_autofree char *source = path_join(job->task->workspace, path_name(folder));
        sandbox_bind(sandbox, source, folder, false);
    }
    sandbox_set_variable(sandbox, "PATH", "/usr/bin:/bin");
    sandbox_set_variable(sandbox, "OBJDUMP", toolchain_variable(job->toolchain, "OBJDUMP"));
    Command command = {WORDS("/bin/bash", LAYOUT_PLAN "/disassemble.sh"),
                       LAYOUT_ROOT,
                       {SECONDS, 4 * GIB, 64, 16 * MIB, GIB, NULL},
                       job->task->lease->lost,
                       command_keep_output,
                       (GString *[]){answers, NULL}};
    return sandbox_run(sandbox, &command, outcome, error);
}

/* That of disassemble.sh for the first of the machines that has one. */
static char *level_function(const json_t *machines)
{
    json_each (machine, machines) {
        g_autofree char *start = g_strconcat("level_of_", json_string_value(machine), "()", NULL);
        if (strstr(script_disassemble, start))
            return g_strndup(start, strlen(start) - strlen("()"));
    }
    return NULL;
}

/* It is large, and chooses its code by the CPU. */
static bool is_vendors_runtime(const Job *job, const char *path)
{
    const char *folder = toolchain_variable(job->toolchain, "ACCELFARM_RUNTIME");
    g_autofree char *original = folder ? path_join(folder, path_name(path)) : NULL;
    return original && g_file_test(original, G_FILE_TEST_IS_REGULAR);
}

typedef struct {
    int folder;
    unsigned count;
    int64_t left;
    bool is_whole;
} Unpacking;

static void write_member(const char *name, Span contents, void *context)
{
    Unpacking *unpacking = context;
    g_autofree char *number = g_strdup_printf("%u", unpacking->count++);
    unpacking->left -= (int64_t)contents.size + 4096;
    auto_fd int fd =
        unpacking->left < 0 ? -1 : openat(unpacking->folder, number, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    unpacking->is_whole &= fd >= 0 && fs_write_all(fd, contents.data, contents.size, name, NULL);
}

/* objdump reads no zip file. Gives a new folder of the workspace that holds the wheel's code, or NULL. */
static char *unpack_wheel(const Job *job, const char *path, int64_t *left)
{
    struct stat status;
    auto_fd int fd = *left > 0 ? fs_open_file_inside(job->workspace, path, &status, NULL) : -1;
    g_autoptr(GMappedFile) wheel = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
    g_autofree char *name = g_strconcat("plan/", digest_of(path, strlen(path)).hex, NULL);
    auto_fd int folder =
        wheel && mkdirat(job->workspace, name, 0755) == 0 ? fs_open_folder(job->workspace, name, NULL) : -1;
    if (folder < 0)
        return NULL;
    Unpacking unpacking = {folder, 0, *left, true};
    wheel_each_member(span_of_file(wheel), write_member, &unpacking);
    *left = unpacking.left;
    return unpacking.is_whole ? g_steal_pointer(&name) : NULL;
}

/* Empty for a thin archive, whose code lies in other files. */
static Digest question_about(const Job *job, const char *path, const char *contents)
{
    struct stat status;
    char start[sizeof THIN_ARCHIVE] = "";
    auto_fd int fd = fs_open_file_inside(job->workspace, path, &status, NULL);
    if (fd < 0 || pread(fd, start, sizeof start - 1, 0) < 0 || g_str_equal(start, THIN_ARCHIVE))
        return (Digest){""};
    g_autofree char *text = g_strconcat("instruction set ", job->toolchain->identity.hex, contents, NULL);
    return digest_of(text, strlen(text));
}

static bool recall(const Worker *worker, const Digest *question, json_t *summary)
{
    Digest answer;
    g_autoptr(GBytes) level = *question->hex && blob_memo_get(worker->blob_memo, question, &answer)
                                  ? store_read(worker->store, &answer, KIB, NULL)
                                  : NULL;
    return level && json_object_set_new(summary, "instruction_set",
                                        json_stringn(g_bytes_get_data(level, NULL), g_bytes_get_size(level))) == 0;
}

static void remember(const Worker *worker, const Digest *question, const char *level)
{
    g_autoptr(GBytes) bytes = g_bytes_new(level, strlen(level));
    Digest answer;
    if (*question->hex && store_put(worker->store, bytes, &answer, NULL))
        blob_memo_put(worker->blob_memo, question, &answer);
}

bool instruction_sets_add(const Job *job, json_t *summaries, const json_t *digests, GError **error)
{
    g_autoptr(GString) script = g_string_new(script_disassemble);
    g_autoptr(json_t) asked = json_array();
    g_autoptr(GArray) questions = g_array_new(false, false, sizeof(Digest));
    int64_t unpackable = MIN(MAX_UNPACKED, job->task->worker->max_disk);
    json_each_member (key, summaries) {
        json_t *summary = json_object_get(summaries, key);
        g_autofree char *function = level_function(json_object_get(summary, "machines"));
        if (!function || is_vendors_runtime(job, key))
            continue;
        g_autoptr(json_t) text = json_string(key);
        g_autofree char *path = json_to_bytes(text);
        Digest question = question_about(job, path, json_text(digests, key));
        if (recall(job->task->worker, &question, summary))
            continue;
        g_autofree char *code = wheel_is_named(path) ? unpack_wheel(job, path, &unpackable) : g_strdup(path);
        if (!code)
            continue;
        g_string_append(script, function);
        text_append_word(script, code);
        g_string_append_c(script, '\n');
        json_array_append(asked, summary);
        g_array_append_val(questions, question);
    }
    if (json_array_size(asked) == 0 || !toolchain_variable(job->toolchain, "OBJDUMP"))
        return true;
    g_autoptr(GString) answers = g_string_new(NULL);
    g_auto(Outcome) outcome = {0};
    if (!job_write(job, "disassemble.sh", script->str, error) || !run(job, answers, &outcome, error))
        return false;
    g_auto(GStrv) lines = g_strsplit(answers->str, "\n", -1);
    for (size_t i = 0; i < questions->len && lines[i] && lines[i + 1]; i++) {
        if (!text_check_name("a level", lines[i], NULL))
            continue;
        json_object_set_new(json_array_get(asked, i), "instruction_set", json_string(lines[i]));
        if (outcome.status == 0)
            remember(job->task->worker, &g_array_index(questions, Digest, i), lines[i]);
    }
    return true;
}
