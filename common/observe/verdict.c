#include "common/observe/verdict.h"

#include "common/base/fs.h"
#include "common/compilers/file_kind.h"
#include "common/compilers/traits.h"
#include "common/observe/chance.h"

#include <string.h>

#define DAY_SECONDS (G_TIME_SPAN_DAY / G_TIME_SPAN_SECOND)
/* Compilers read such files for themselves, so the trace passes over them. They are the worker's. */
#define TAKES_IN_THE_MACHINE                                                                                           \
    "(include|incbin|embed)\\W{1,4}/(proc/(?!self/cwd)|sys/|opt/rocm|dev/(?!null|zero|std|shm))"

/* `sources` says whether to look in source files too, whose comments may mention any flag. */
static bool is_mentioned(const Run *run, const char *expression, bool sources)
{
    g_autoptr(GRegex) words = unit_fs_pattern(expression);
    g_autofree char *command = json_canonical(run->request->command_as_sent);
    if (g_regex_match(words, command, 0, NULL))
        return true;
    char *input = run->request->command->input.hex;
    if (sources && *input && unit_fs_mentions(run->fs, &(Node){.kind = SEEN_READ, .value = input}, words))
        return true;
    array_each (const Seen, seen, run->seen) {
        bool is_code = file_is_source(seen->name) || file_is_header(seen->name);
        g_autofree char *path = seen_is_input(seen) && (sources || !is_code) ? seen_path(seen) : NULL;
        if (path && unit_fs_mentions(run->fs, unit_fs_input(run->fs, path), words))
            return true;
    }
    return false;
}

/* No compiler applies SOURCE_DATE_EPOCH to __TIMESTAMP__. */
static bool names_the_clock(const Run *run)
{
    const UnitCommand *command = run->request->command;
    bool pinned =
        command->env && g_hash_table_contains(command->env, "SOURCE_DATE_EPOCH") &&
        g_ascii_strtoll(run->result->toolchain->version, NULL, 10) >= traits_of(*command->argv)->obeys_epoch_from;
    return is_mentioned(run, pinned ? "__TIMESTAMP__" : "__(TIMESTAMP|DATE|TIME)__", true);
}

/* How programs write the time of the run: its days, its minutes, and the first digits of its seconds since 1970. */
static GPtrArray *clock_texts(const Run *run)
{
    int64_t offset = CLAMP(run->request->utc_offset, -DAY_SECONDS + 1, DAY_SECONDS - 1);
    g_autoptr(GTimeZone) zone = g_time_zone_new_offset((int32_t)offset);
    g_autofree char *command = json_canonical(run->request->command_as_sent);
    GPtrArray *texts = text_list_new();
    int64_t last = run->ended_at / G_USEC_PER_SEC;
    for (int64_t second = run->started_at / G_USEC_PER_SEC, step = last - second > 8 ? 60 : 1; second < last + step;
         second += step) {
        g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(MIN(second, last));
        g_autoptr(GDateTime) time = g_date_time_to_timezone(utc, zone);
        strv_each (format, WORDS("%b %_d %Y", "%Y-%m-%d", step == 1 ? "%H:%M:%S" : "%H:%M:", "%s")) {
            g_autofree char *text = g_date_time_format(time, format);
            if (step > 1 && g_str_equal(format, "%s"))
                text[strlen(text) - 2] = '\0';
            /* A folder that is named after the day shows in debug information. */
            if (!strstr(command, text))
                text_list_add_once(texts, text);
        }
    }
    return texts;
}

static bool holds_any(const char *data, size_t size, const GPtrArray *texts)
{
    strv_each (text, texts->pdata)
        if (size > 0 && memmem(data, size, text, strlen(text)))
            return true;
    return false;
}

static bool wrote_the_time(const Run *run)
{
    g_autoptr(GPtrArray) texts = clock_texts(run);
    list_each (const Output, output, run->result->outputs) {
        struct stat status;
        auto_fd int fd = fs_open_file_inside(run->top, output->path, &status, NULL);
        g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
        if (file && holds_any(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), texts))
            return true;
    }
    return holds_any(run->streams[0]->str, run->streams[0]->len, texts) ||
           holds_any(run->streams[1]->str, run->streams[1]->len, texts);
}

const char *verdict_on(const Run *run)
{
    if (run->wanted_input)
        return "stdin";
    if (trace_findings(run->trace)->left_root)
        return "root";
    if (is_mentioned(run, traits_native_pattern, false))
        return "cpu";
    if (trace_findings(run->trace)->has_gaps || is_mentioned(run, TAKES_IN_THE_MACHINE, true))
        return "unobserved";
    if (run->result->status != 0)
        return "failed";
    if (names_the_clock(run) || wrote_the_time(run))
        return "clock";
    if (is_mentioned(run, traits_random_pattern, false))
        return "random";
    /* Compilers draw random names for their temporary files. For any other command, the bytes may be the point. */
    return unit_command_is_run(run->request->command) && chance_is_possible(run->toolchain_files, run->fs, run->trace)
               ? "random"
               : NULL;
}
