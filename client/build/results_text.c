#include "client/build/results_text.h"

#include "client/build/log_text.h"
#include "common/project/artifact.h"

#include <string.h>
#include <unistd.h>

#define KERNELS_SHOWN 3
#define TESTS_SHOWN 20
/* The messages share these lines, and each gets a few at least. */
#define MESSAGE_LINES 80
#define LEAST_MESSAGE_LINES 8

static void add_list(GPtrArray *parts, const json_t *list)
{
    g_autoptr(GPtrArray) words = json_to_words(list);
    if (words->len > 0)
        g_ptr_array_add(parts, text_join(" ", text_list_words(words)));
}

static void add_kernels(GPtrArray *parts, const json_t *holds)
{
    int64_t count = json_int(holds, "kernel_count");
    if (count == 0)
        return;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" G_GINT64_FORMAT " kernel%s:", count, count == 1 ? "" : "s");
    json_each (name, json_object_get(holds, "kernels"))
        if (name_index < KERNELS_SHOWN && json_is_string(name))
            g_string_append_printf(text, " %.60s", json_string_value(name));
    g_ptr_array_add(parts, g_string_free(g_string_append(text, count > KERNELS_SHOWN ? " ..." : ""), false));
}

/* The libraries that go without saying are left out. */
static void add_needs(GPtrArray *parts, const json_t *holds)
{
    const json_t *farm_only = json_object_get(holds, "farm_only");
    g_autoptr(GPtrArray) all = json_to_words(json_object_get(holds, "needs")), needs = text_list_new();
    if (json_text(holds, "glibc"))
        text_list_add_printf(needs, "glibc %s", json_text(holds, "glibc"));
    strv_each (library, all->pdata)
        if (!artifact_is_base_library(library))
            text_list_add_printf(needs, "%s%s", library,
                                 json_has_word(farm_only, library) ? " (only on the farm)" : "");
    list_each (const char, need, needs)
        text_list_add_printf(parts, "%s%s", need_index == 0 ? "needs " : "", need);
}

/* An artifact's summary as one printable line, which is empty where `holds` is NULL. */
static char *holds_text(const json_t *holds)
{
    g_autoptr(GPtrArray) parts = text_list_new();
    add_list(parts, json_object_get(holds, "machines"));
    if (json_text(holds, "instruction_set"))
        g_ptr_array_add(parts, g_strdup(json_text(holds, "instruction_set")));
    add_list(parts, json_object_get(holds, "gpu_archs"));
    add_needs(parts, holds);
    add_kernels(parts, holds);
    g_autofree char *line = text_join(", ", text_list_words(parts));
    return text_printable(line);
}

void results_text_artifacts(const char *out, const json_t *job)
{
    json_each (artifact, json_object_get(job, "artifacts")) {
        g_autofree char *name = json_to_bytes(json_object_get(artifact, "path"));
        g_autofree char *path = g_build_filename(out, json_text(job, "name"), name, NULL);
        g_autofree char *shown = text_printable(path);
        g_autofree char *holds = holds_text(json_object_get(artifact, "holds"));
        /* A script reads only paths from stdout. */
        if (*holds && !isatty(STDOUT_FILENO))
            fprintf(stderr, "%s: %s\n", shown, holds);
        printf("%s\n", shown);
        if (*holds && isatty(STDOUT_FILENO))
            printf("    %s\n", holds);
    }
}

/* Through the log, so that the paths in it open from here. */
static void show_message(DisplayRow *row, const char *message, size_t most)
{
    g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
    g_autoptr(GString) text = g_string_new(NULL);
    size_t count = g_strv_length(lines), half = most / 2;
    for (size_t i = 0; i < count; i++) {
        if (count <= most + 1 || i < half || i >= count - half)
            g_string_append_printf(text, "    %s\n", lines[i]);
        else if (i == half)
            g_string_append(text, "    [...]\n");
    }
    display_log(row, text->str, text->len);
}

static void show_cases(DisplayRow *row, const json_t *tests, const char *state)
{
    bool has_failed = g_str_equal(state, "failed");
    int64_t total = json_int(tests, state), shown = 0;
    json_each (test, has_failed || total <= TESTS_SHOWN ? json_object_get(tests, "cases") : NULL) {
        if (g_strcmp0(json_text(test, "state"), state) != 0 || shown == TESTS_SHOWN)
            continue;
        shown++;
        const char *name = json_text_or(test, "name", "");
        g_autoptr(GString) line = log_text_clean(name, strlen(name), false, NULL);
        if (json_int(test, "milliseconds") >= 10)
            g_string_append_printf(line, " (%.2f s)", (double)json_int(test, "milliseconds") / 1000);
        display_say(row, DISPLAY_NOTE, "%-7s %s", has_failed ? "FAILED" : state, line->str);
        show_message(row, json_text_or(test, "message", ""),
                     (size_t)MAX(LEAST_MESSAGE_LINES, MESSAGE_LINES / MAX(total, 1)));
    }
    if (has_failed && shown < total)
        display_say(row, DISPLAY_NOTE, "and %" G_GINT64_FORMAT " more failed; the job's page lists them",
                    total - shown);
}

void results_text_tests(DisplayRow *row, const json_t *tests)
{
    if (!tests)
        return;
    strv_each (state, WORDS("passed", "skipped", "failed"))
        show_cases(row, tests, state);
    display_say(row, DISPLAY_NOTE,
                "tests: %" G_GINT64_FORMAT " passed, %" G_GINT64_FORMAT " failed, %" G_GINT64_FORMAT " skipped",
                json_int(tests, "passed"), json_int(tests, "failed"), json_int(tests, "skipped"));
}
