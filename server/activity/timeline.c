#include "server/activity/timeline.h"

#include "common/base/path.h"
#include "common/compilers/command_line.h"
#include "common/project/target.h"
#include "server/db/history.h"

#include <string.h>

#define MAX_PER_JOB 5000
#define MAX_KEPT 200000
#define MAX_AGE (30 * G_TIME_SPAN_DAY)
#define MAX_RUNNING_SHOWN 256
#define MAX_NAME_LENGTH 200
/* A name costs a read of the unit's whole request. Past this time, a flush or a reply goes on without names. */
#define NAMING_TIME_IN_FLUSH (200 * G_TIME_SPAN_MILLISECOND)
#define NAMING_TIME_IN_REPLY (20 * G_TIME_SPAN_MILLISECOND)

static json_t *milliseconds(int64_t time)
{
    return time ? json_integer(time / G_TIME_SPAN_MILLISECOND) : json_null();
}

static json_t *describe_unit(const Action *action, const char *state, int64_t finished_at)
{
    json_t *unit = json_pack("{ss ss? ss so so so}", "id", action->id, "worker", action->worker_name, "state", state,
                             "queued", milliseconds(action->created_at + action->lost_time), "started",
                             milliseconds(action->started_at), "finished", milliseconds(finished_at));
    if (action->is_pass)
        json_object_set_new(unit, "pass", json_true());
    return unit;
}

void timeline_add(json_t *gathered, const Action *action, bool kept, int64_t now)
{
    const char *parent = action->parent_id;
    if (!json_object_get(gathered, parent))
        json_object_set_new(gathered, parent, json_array());
    json_t *units = json_object_get(gathered, parent);
    if (json_array_size(units) < MAX_PER_JOB)
        json_array_append_new(units, describe_unit(action, kept ? "kept" : "not kept", now));
}

static json_t *end_of(const char *name)
{
    return json_string(g_utf8_offset_to_pointer(name, MAX(0, g_utf8_strlen(name, -1) - MAX_NAME_LENGTH)));
}

/* As the launcher names it among a job's misses: by its source, or else by its output. One source may be compiled
 * several times, so "output" tells those apart. A pass has only temporary files, and goes by its program. */
static void add_names(json_t *unit, const json_t *command)
{
    const char *directory = json_text_or(command, "directory", ""), *source = NULL;
    g_autoptr(GPtrArray) argv = g_ptr_array_new_null_terminated(1, NULL, true);
    json_each (word, json_object_get(command, "argv"))
        g_ptr_array_add(argv, json_is_string(word) ? (char *)json_string_value(word) : "");
    if (argv->len == 0 || *directory != '/')
        return;
    g_autoptr(CommandLine) line = command_line_parse(traits_of(argv->pdata[0]), (Words)argv->pdata + 1, NULL, false);
    list_each (const Argument, argument, line->arguments)
        if (!source && !(argument->means & (MEANS_ANY_OUTPUT | MEANS_MACRO | MEANS_TEXT)) &&
            target_language_of(argument->text))
            source = argument->text;
    const char *given = command_line_value(line, MEANS_OUTPUT), *file = source ? source : given;
    g_autofree char *output = given ? g_canonicalize_filename(given, directory) : g_strconcat(directory, "/", NULL);
    g_autofree char *path = file ? g_canonicalize_filename(file, directory) : NULL;
    json_object_set_new(unit, "output", end_of(output));
    if (json_flag(unit, "pass"))
        json_object_set_new(unit, "name", end_of(path_name(argv->pdata[0])));
    else if (path)
        json_object_set_new(unit, "name", end_of(path_below(path, directory) ? path_below(path, directory) : path));
}

static bool add_details(Db *db, json_t *units, int64_t deadline, GError **error)
{
    json_each (unit, units) {
        if (g_get_monotonic_time() >= deadline)
            break;
        g_autoptr(Action) action = actions_get_body(db, json_text(unit, "id"), false, error);
        if (!action)
            return false;
        add_names(unit, json_object_get(action->request, "command"));
        if (action->expected_memory)
            json_object_set_new(unit, "memory", json_integer(action->expected_memory));
        /* Its slot may have had its next lease before the report was noted. */
        if (json_int(unit, "finished") && action->finished_at)
            json_object_set_new(unit, "finished", milliseconds(action->finished_at));
    }
    return true;
}

bool timeline_write(Db *db, json_t *gathered, int64_t now, bool tidy, GError **error)
{
    int64_t deadline = g_get_monotonic_time() + NAMING_TIME_IN_FLUSH;
    json_each_member (parent, gathered) {
        json_t *units = json_object_get(gathered, parent);
        g_autoptr(json_t) kept = spans_count(db, parent, error);
        size_t room = (size_t)MAX(0, MAX_PER_JOB - json_int(kept, "count"));
        while (json_array_size(units) > room)
            json_array_remove(units, json_array_size(units) - 1);
        if (!kept || (room > 0 && (!add_details(db, units, deadline, error) || !spans_add(db, parent, units, error))))
            return false;
    }
    return !tidy || spans_forget(db, now - MAX_AGE, MAX_KEPT, error);
}

/* Parsing thousands of units only to print them again would take most of a page's time. */
static void append_items(GString *list, const char *array)
{
    size_t length = strlen(array) - strlen("[]");
    if (length > 0 && list->len > 0)
        g_string_append_c(list, ',');
    g_string_append_len(list, array + 1, (gssize)length);
}

/* Of a list of units as text, those that had ended by that time. */
static char *keep_until(const char *array, int64_t end)
{
    g_autoptr(json_t) units = json_parse(array, strlen(array), "a timeline", NULL), kept = json_array();
    json_each (unit, units)
        if (json_int(unit, "finished") <= end / G_TIME_SPAN_MILLISECOND)
            json_array_append(kept, unit);
    return json_canonical(kept);
}

char *timeline_describe(Db *db, const Job *job, GError **error)
{
    const char *id = job->action_id;
    g_autoptr(Action) action = actions_get(db, id, error);
    g_autoptr(json_t) ended = action ? spans_read(db, id, error) : NULL;
    g_autoptr(GPtrArray) running = ended ? spans_running(db, id, MAX_RUNNING_SHOWN, error) : NULL;
    g_autoptr(json_t) units = json_array();
    list_each (Action, unit, job->cut ? NULL : running)
        json_array_append_new(units, describe_unit(unit, "running", 0));
    if (!running || !add_details(db, units, g_get_monotonic_time() + NAMING_TIME_IN_REPLY, error))
        return NULL;
    g_autofree char *first = json_canonical(units);
    g_autoptr(GString) list = g_string_new(NULL);
    append_items(list, first);
    int64_t count = 0;
    jobs_cut(job, action);
    json_each (row, ended) {
        g_autofree char *early = job->cut ? keep_until(json_text(row, "text"), action->finished_at) : NULL;
        append_items(list, early ? early : json_text(row, "text"));
        count += json_int(row, "count");
    }
    int64_t now = g_get_real_time();
    g_autoptr(json_t) times =
        json_pack("{so so so so sI so sb}", "now", milliseconds(now), "queued", milliseconds(action->created_at),
                  "started", milliseconds(action->started_at), "finished", milliseconds(action->finished_at), "waited",
                  (json_int_t)(jobs_wait(job, action, now) / G_TIME_SPAN_MILLISECOND), "lost",
                  milliseconds(action->lost_time), "truncated", count >= MAX_PER_JOB);
    g_autofree char *members = json_canonical(times);
    return g_strconcat("{\"units\":[", list->str, "],", members + strlen("{"), NULL);
}
