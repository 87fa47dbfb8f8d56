#include "common/observe/verdict.h"

#include "common/base/fs.h"
#include "common/compilers/file_kind.h"
#include "common/compilers/source_text.h"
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
    if (sources && *input &&
        unit_fs_mentions(run->fs, &(Node){.kind = SEEN_READ, .value = input, .callers = true}, words))
        return true;
    array_each (const Seen, seen, run->seen) {
        bool is_code = file_is_source(seen->name) || file_is_header(seen->name);
        g_autofree char *path = seen_is_input(seen) && (sources || !is_code) ? seen_path(seen) : NULL;
        if (path && unit_fs_mentions(run->fs, unit_fs_known(run->fs, path), words))
            return true;
    }
    return false;
}

static bool uses_any(const Run *run, const Node *node, Words macros)
{
    g_autoptr(GMappedFile) file = unit_fs_map(run->fs, node);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *text = size ? g_mapped_file_get_contents(file) : "";
    strv_each (macro, source_text_is_binary(text, size) ? NULL : macros) {
        if (!source_text_has_word(text, size, macro))
            continue;
        g_autoptr(GString) code = node->path && source_text_is_c(node->path) ? source_text_blank(text, size) : NULL;
        if (!code || source_text_has_word(code->str, code->len, macro))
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
    Words macros = WORDS("__TIMESTAMP__", pinned ? NULL : "__DATE__", "__TIME__");
    g_autofree char *text = json_canonical(run->request->command_as_sent);
    bool named =
        *command->input.hex && uses_any(run, &(Node){.kind = SEEN_READ, .value = (char *)command->input.hex}, macros);
    strv_each (macro, macros)
        named |= strstr(text, macro) != NULL;
    array_each (const Seen, seen, run->seen) {
        g_autofree char *path = !named && seen_is_input(seen) ? seen_path(seen) : NULL;
        named |= path && uses_any(run, unit_fs_known(run->fs, path), macros);
    }
    return named;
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

/* The caller's compiler may be a script that adds flags. */
bool verdict_is_native(const Run *run)
{
    g_autoptr(GRegex) script = run->result->programs ? unit_fs_pattern("\\A#!") : NULL;
    g_autoptr(GRegex) native = script ? unit_fs_pattern(traits_native_pattern) : NULL;
    strv_each (path, run->result->programs) {
        const Node *node = unit_fs_known(run->fs, path);
        if (unit_fs_matches(run->fs, node, script) && unit_fs_matches(run->fs, node, native))
            return true;
    }
    return is_mentioned(run, traits_native_pattern, false);
}

const char *verdict_on(const Run *run)
{
    if (run->wanted_input)
        return "stdin";
    if (!unit_fs_is_live(run->fs) && verdict_is_native(run))
        return "cpu";
    if (trace_findings(run->trace)->has_gaps || trace_findings(run->trace)->has_appended ||
        is_mentioned(run, TAKES_IN_THE_MACHINE, true))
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
