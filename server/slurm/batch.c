#include "server/slurm/batch.h"

#include "common/base/bounds.h"
#include "common/base/child.h"
#include "common/base/fs.h"

#include <string.h>
#include <unistd.h>

#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"
#define TAIL_SIZE 600

/* The shell outlives the worker, to remove its folder with the key. It passes on the signal that starts a drain. */
static const char script_end[] = "worker=$!\n"
                                 "trap 'kill $worker' TERM\n"
                                 "until wait $worker; do kill -0 $worker 2>/dev/null || exit 1; done\n";

/* sbatch hands its environment to the job, and the daemon's may hold the secrets of its database and store. */
static GStrv bare_environment(void)
{
    GStrv environment = g_environ_setenv(NULL, "PATH", SYSTEM_PATH, true);
    strv_each (name, WORDS("SLURM_CONF", "SLURM_CONF_SERVER"))
        if (g_getenv(name))
            environment = g_environ_setenv(environment, name, g_getenv(name), true);
    return environment;
}

/* The end of a file, without the last line break. */
static char *read_tail(int fd)
{
    char text[TAIL_SIZE + 1] = "";
    off_t size = lseek(fd, 0, SEEK_END);
    return pread(fd, text, TAIL_SIZE, MAX(size - TAIL_SIZE, 0)) > 0 ? g_strdup(g_strstrip(text)) : NULL;
}

static char *run(Words argv, const char *input, const Latch *stop, GError **error)
{
    g_auto(GStrv) environment = bare_environment();
    int64_t deadline = g_get_monotonic_time() + BATCH_SECONDS * G_TIME_SPAN_SECOND;
    g_autofree char *complaint = NULL;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) output =
        child_run(&(Child){argv, (Words)environment, input, 16 * MIB, deadline, stop, "/"}, &complaint, &cause);
    if (complaint || error_is(cause, FARM_ERROR_SOURCE))
        return fail_null(error, FARM_ERROR_SYSTEM, "%s %s%s", argv[0], complaint ? "failed: " : "did not finish",
                         complaint ? complaint : "");
    size_t size = 0;
    const char *text = output ? g_bytes_get_data(output, &size) : NULL;
    return output ? g_utf8_make_valid(size ? text : "", (gssize)size) : fail_with_null(error, &cause);
}

static char *log_path(const Spec *spec, const char *name)
{
    return g_strconcat(spec->logs, "/", name, ".log", NULL);
}

static void append_option(GString *script, const char *option, const GPtrArray *values)
{
    strv_each (value, values->pdata) {
        text_append_word(script, option);
        text_append_word(script, value);
    }
}

/* The key travels within the script, so it is on no command line and needs no shared file system. */
static char *write_script(const Spec *spec, const char *name, const char *config)
{
    g_autofree char *path = log_path(spec, name);
    g_autofree char *log = g_shell_quote(path);
    g_autofree char *logs = g_shell_quote(spec->logs);
    g_autofree char *scratch = spec->scratch ? g_shell_quote(spec->scratch) : g_strdup("\"${TMPDIR:-/tmp}\"");
    GString *script = g_string_new(NULL);
    g_string_printf(script,
                    "#!/bin/sh\n"
                    "umask 077\n"
                    "export PATH=\"${PATH:-" SYSTEM_PATH "}\"\n"
                    "if [ -w %s ]; then exec >%s 2>&1; fi\n"
                    "state=$(mktemp -d %s/accelfarm-worker.XXXXXX) || exit\n"
                    "trap 'rm -rf \"$state\"' EXIT\n"
                    "cat >\"$state/client.json\" <<'END'\n%s\nEND\n",
                    logs, log, scratch, config);
    text_append_word(script, spec->program);
    g_string_append_printf(script,
                           " --config \"$state/client.json\" --state \"$state\" --name %s --slots %d --idle-exit %d",
                           name, spec->cpus, spec->idle_seconds);
    if (spec->pool->memory)
        g_string_append_printf(script, " --memory %" G_GINT64_FORMAT, spec->pool->memory);
    append_option(script, "--toolchain", spec->toolchains);
    append_option(script, "--hide", spec->hidden);
    g_string_append_printf(script, " &\n%s", script_end);
    return g_string_free(script, false);
}

char *batch_submit(const Spec *spec, const char *name, const char *config, const Latch *stop, GError **error)
{
    g_autoptr(GPtrArray) argv = text_list_new();
    text_list_extend(argv,
                     WORDS("sbatch", "--nodes=1", "--ntasks=1", "--export=NIL", "--chdir=/", "--output=/dev/null"));
    g_ptr_array_add(argv, g_strdup_printf("--cpus-per-task=%d", spec->cpus));
    if (spec->pool->memory)
        g_ptr_array_add(argv, g_strdup_printf("--mem=%" G_GINT64_FORMAT "M", (spec->pool->memory + MIB - 1) / MIB));
    text_list_extend(argv, text_list_words(spec->options));
    /* These come last, so that they win. */
    g_ptr_array_add(argv, g_strdup("--parsable"));
    g_ptr_array_add(argv, g_strconcat("--partition=", spec->pool->partition, NULL));
    g_ptr_array_add(argv, g_strconcat("--job-name=", name, NULL));

    g_autofree char *script = write_script(spec, name, config);
    g_autofree char *output = run(text_list_words(argv), script, stop, error);
    return output ? g_strndup(output, strspn(output, G_CSET_DIGITS)) : NULL;
}

GHashTable *batch_list(const GPtrArray *launches, const Latch *stop, GError **error)
{
    g_autoptr(GString) names = g_string_new("--name=");
    list_each (Launch, launch, launches)
        g_string_append_printf(names, "%s%s", launch_index ? "," : "", launch->name);
    g_autofree char *output =
        run(WORDS("squeue", "--noheader", "--me", "--all", "--states=all", "--format=%j|%i|%T|%r", names->str), "",
            stop, error);
    if (!output)
        return NULL;
    GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, shape_unref);
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    Words ended = WORDS("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED",
                        "DEADLINE", "OUT_OF_MEMORY");
    strv_each (line, lines) {
        g_auto(GStrv) fields = g_strsplit(line, "|", 4);
        if (g_strv_length(fields) != 4 || g_strv_contains(ended, fields[2]))
            continue;
        Launch *batch = shape_new(&launch_shape);
        *batch = (Launch){g_strdup(fields[0]), NULL, g_strdup(fields[1]), g_strdup(fields[2]),
                          g_strdup(g_str_equal(fields[3], "None") ? "" : fields[3])};
        g_hash_table_replace(found, batch->name, batch);
    }
    return found;
}

bool batch_cancel_if_pending(const char *name, const Latch *stop, GError **error)
{
    g_autofree char *user = g_strdup_printf("--user=%u", getuid());
    g_autofree char *output = run(WORDS("scancel", user, "--state=PENDING", "--name", name), "", stop, error);
    return output;
}

char *batch_take_log(const Spec *spec, const char *name)
{
    g_autofree char *path = log_path(spec, name);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    g_autofree char *tail = fd < 0 ? NULL : read_tail(fd);
    unlink(path);
    const char *line = tail ? strrchr(tail, '\n') : NULL;
    return tail ? text_printable(line ? line + 1 : tail) : NULL;
}
