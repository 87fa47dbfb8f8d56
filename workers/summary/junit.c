#include "workers/summary/junit.h"

#include "common/base/bounds.h"

#include <string.h>

#define MAX_READ (256 * MIB)
#define MAX_DEPTH 64
#define MAX_CASES 1000
#define MAX_NAME 300
#define MAX_MESSAGE 2000
#define MAX_ALL_MESSAGES (256 * KIB)
/* The first element starts within this many bytes. */
#define PROLOGUE 4096

/* In the order in which they are listed. */
typedef enum {
    FAILED,
    SKIPPED,
    PASSED,
    STATE_COUNT,
} State;
static const char *const state_names[] = {"failed", "skipped", "passed"};

struct Junit {
    bool has_report;
    int64_t bytes_read;
    int64_t counts[STATE_COUNT];
    json_t *cases[STATE_COUNT];
    int depth;
    /* The test that is being read. */
    json_t *test;
    State state;
    bool not_run;
    GString *summary, *details, *output; /* a failure's attribute, its text, and what the test printed */
};

Junit *junit_new(void)
{
    Junit *junit = g_new(Junit, 1);
    *junit = (Junit){.cases = {json_array(), json_array(), json_array()},
                     .summary = g_string_new(NULL),
                     .details = g_string_new(NULL),
                     .output = g_string_new(NULL)};
    return junit;
}

void junit_free(Junit *junit)
{
    for (State state = 0; state < STATE_COUNT; state++)
        json_decref(junit->cases[state]);
    json_decref(junit->test);
    g_string_free(junit->summary, true);
    g_string_free(junit->details, true);
    g_string_free(junit->output, true);
    g_free(junit);
}

/* At most `most` bytes, from both ends: a cause comes first in some tools' text, and last in others'. */
static json_t *shortened(const char *text, size_t most)
{
    size_t size = strlen(text);
    if (size <= most)
        return json_string(text);
    const char *gap = g_utf8_find_prev_char(text, text + most / 2);
    const char *tail = g_utf8_find_next_char(text + size - most / 2 + strlen(" [...] "), NULL);
    return json_sprintf("%.*s [...] %s", (int)(gap - text), text, tail);
}

static const char *attribute(Words names, Words values, const char *name)
{
    for (size_t i = 0; names[i]; i++)
        if (g_str_equal(names[i], name))
            return values[i];
    return "";
}

static void start_test(Junit *junit, Words names, Words values)
{
    const char *group = attribute(names, values, "classname"), *own = attribute(names, values, "name");
    const char *status = attribute(names, values, "status");
    /* ctest repeats the name as the class. */
    g_autofree char *name = *group && !g_str_equal(group, own) ? g_strconcat(group, ".", own, NULL) : g_strdup(own);
    double seconds = g_ascii_strtod(attribute(names, values, "time"), NULL);
    json_decref(junit->test);
    junit->test = json_pack("{so}", "name", shortened(name, MAX_NAME));
    if (seconds >= 0.0005 && seconds <= MAX_JOB_SECONDS)
        json_object_set_new(junit->test, "milliseconds", json_integer((json_int_t)(seconds * 1000 + 0.5)));
    junit->not_run = g_str_equal(status, "notrun");
    junit->state = junit->not_run || g_str_equal(status, "disabled") ? SKIPPED : PASSED;
    g_string_truncate(junit->summary, 0);
    g_string_truncate(junit->details, 0);
    g_string_truncate(junit->output, 0);
}

static void add_line(GString *lines, const char *text, size_t size)
{
    g_autofree char *line = g_strstrip(g_strndup(text, size));
    if (*line)
        g_string_append(g_string_append(lines, lines->len > 0 ? "\n" : ""), line);
}

static bool is_verdict(const char *element)
{
    return text_is_among(element, WORDS("failure", "error", "skipped"));
}

static void start_element(GMarkupParseContext *context G_GNUC_UNUSED, const char *element, const char **names,
                          const char **values, void *data, GError **error)
{
    Junit *junit = data;
    if (++junit->depth > MAX_DEPTH) {
        fail(error, FARM_ERROR_TOO_LARGE, "its elements are nested more than %d deep", MAX_DEPTH);
    } else if (g_str_equal(element, "testcase")) {
        start_test(junit, names, values);
    } else if (junit->test && is_verdict(element)) {
        const char *message = attribute(names, values, "message");
        /* ctest writes a test that it could not start as skipped, and counts it as failed. */
        bool could_not_start = junit->not_run && *message && !g_str_has_prefix(message, "SKIP_");
        junit->state = MIN(junit->state, g_str_equal(element, "skipped") && !could_not_start ? SKIPPED : FAILED);
        add_line(junit->summary, message, strlen(message));
    }
}

static void take_text(GMarkupParseContext *context, const char *text, size_t size, void *data,
                      GError **error G_GNUC_UNUSED)
{
    Junit *junit = data;
    const char *element = junit->test ? g_markup_parse_context_get_element(context) : "";
    if (is_verdict(element))
        add_line(junit->details, text, size);
    else if (g_str_has_prefix(element, "system-"))
        add_line(junit->output, text, size);
}

/* pytest and googletest explain a failure in its text. ctest and meson have only what the test printed. */
static const char *message_of(Junit *junit)
{
    if (junit->state == SKIPPED)
        return junit->summary->len > 0 ? junit->summary->str : junit->details->str;
    if (junit->details->len > 0)
        return junit->details->str;
    if (!g_string_equal(junit->summary, junit->output))
        add_line(junit->summary, junit->output->str, junit->output->len);
    return junit->summary->str;
}

static void end_element(GMarkupParseContext *context G_GNUC_UNUSED, const char *element, void *data,
                        GError **error G_GNUC_UNUSED)
{
    Junit *junit = data;
    junit->depth--;
    if (!junit->test || !g_str_equal(element, "testcase"))
        return;
    g_autoptr(json_t) test = g_steal_pointer(&junit->test);
    if (++junit->counts[junit->state] > MAX_CASES)
        return;
    const char *message = junit->state == PASSED ? "" : message_of(junit);
    json_object_set_new(test, "state", json_string(state_names[junit->state]));
    if (*message)
        json_object_set_new(test, "message", shortened(message, MAX_MESSAGE));
    json_array_append(junit->cases[junit->state], test);
}

static bool is_report(const char *data, size_t size)
{
    g_autofree char *start = g_strndup(data, MIN(size, PROLOGUE));
    return start &&
           g_regex_match_simple("^(\xef\xbb\xbf)?(\\s|<[?!][^>]*>)*+<testsuites?[\\s>/]", start, G_REGEX_RAW, 0);
}

bool junit_read(Junit *junit, const char *data, size_t size, GError **error)
{
    static const GMarkupParser parser = {start_element, end_element, take_text};
    if (!is_report(data, size))
        return true;
    if ((int64_t)size > MAX_READ - junit->bytes_read)
        return fail(error, FARM_ERROR_TOO_LARGE, "the job's reports pass %d MiB", (int)(MAX_READ / MIB));
    junit->bytes_read += (int64_t)size;
    junit->has_report = true;
    junit->depth = 0;
    g_clear_pointer(&junit->test, json_decref);
    /* Tools copy a test's output into the file, whatever its bytes. */
    g_autofree char *valid = g_utf8_make_valid(data, (gssize)size);
    g_autoptr(GMarkupParseContext) context =
        g_markup_parse_context_new(&parser, G_MARKUP_TREAT_CDATA_AS_TEXT, junit, NULL);
    return g_markup_parse_context_parse(context, strchr(valid, '<'), -1, error) &&
           g_markup_parse_context_end_parse(context, error);
}

json_t *junit_results(const Junit *junit)
{
    if (!junit->has_report)
        return NULL;
    json_t *results = json_object(), *cases = json_array();
    size_t messages = 0;
    for (State state = 0; state < STATE_COUNT; state++) {
        json_object_set_new(results, state_names[state], json_integer(junit->counts[state]));
        json_each (test, junit->cases[state]) {
            messages += strlen(json_text_or(test, "message", ""));
            if (messages > MAX_ALL_MESSAGES)
                json_object_del(test, "message");
            if (json_array_size(cases) < MAX_CASES)
                json_array_append(cases, test);
        }
    }
    json_object_set_new(results, "cases", cases);
    return results;
}
