#include "workers/summary/instruction_sets.h"

#include "common/base/bounds.h"
#include "common/base/path.h"

#include <string.h>

extern const char script_disassemble[];

#define SECONDS 120

static bool run(const Job *job, GString *answers, GError **error)
{
    g_autoptr(Sandbox) sandbox = toolchain_sandbox(job->toolchain, NULL);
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
    g_auto(Outcome) outcome = {0};
    return sandbox_run(sandbox, &command, &outcome, error);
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

bool instruction_sets_add(const Job *job, json_t *summaries, GError **error)
{
    g_autoptr(GString) script = g_string_new(script_disassemble);
    g_autoptr(json_t) asked = json_array();
    json_each_member (key, summaries) {
        json_t *summary = json_object_get(summaries, key);
        g_autofree char *function = level_function(json_object_get(summary, "machines"));
        if (!function || is_vendors_runtime(job, key))
            continue;
        g_autoptr(json_t) text = json_string(key);
        g_autofree char *path = json_to_bytes(text);
        g_string_append(script, function);
        text_append_word(script, path);
        g_string_append_c(script, '\n');
        json_array_append(asked, summary);
    }
    if (json_array_size(asked) == 0 || !toolchain_variable(job->toolchain, "OBJDUMP"))
        return true;
    g_autoptr(GString) answers = g_string_new(NULL);
    if (!job_write(job, "disassemble.sh", script->str, error) || !run(job, answers, error))
        return false;
    g_auto(GStrv) lines = g_strsplit(answers->str, "\n", -1);
    for (size_t i = 0; lines[i] && lines[i + 1]; i++)
        if (text_check_name("a level", lines[i], NULL))
            json_object_set_new(json_array_get(asked, i), "instruction_set", json_string(lines[i]));
    return true;
}
