#include "client/launcher/report.h"

#include "client/launcher/agent.h"
#include "client/launcher/stats.h"
#include "client/launcher/toolchains.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/nearest.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A reason that has not come up for this long is said again. */
#define QUIET_SECONDS 600

/* What a user would call the unit: its source, or else its output. */
static json_t *unit_name(const Launch *launch)
{
    const char *path = NULL;
    list_each (const Name, name, launch->names) {
        if (name->is_operand && name->type && file_is_source(name->physical)) {
            path = name->physical;
            break;
        }
        path = !path && name->is_output ? name->physical : path;
    }
    const char *relative = path ? path_below(path, launch->invocation->directory) : NULL;
    return json_from_bytes(relative ? relative : path ? path : launch->invocation->tool);
}

static bool tell_worker(const Launch *launch, const Record *record, json_t *report)
{
    bool in_job = launch->invocation->mode->has_worker;
    if (in_job && record)
        json_object_set_new(report, "record", json_string(record->digest.hex));
    if (in_job && launch->api)
        json_decref(api_json(launch->api, "POST", "/job/report", report, NULL));
    return in_job;
}

/* The farm is not told of a hit on this machine, which starts no agent. */
static void count(const Launch *launch, const json_t *amounts)
{
    stats_add_all(launch->notes, amounts);
    if (!launch->config || json_object_get(amounts, "local_hits"))
        return;
    g_autofree char *unsent = agent_unsent_folder(launch->folder, launch->config);
    if (!json_object_get(amounts, "farm_hits"))
        mkdir(unsent, 0700);
    stats_add_all(unsent, amounts);
}

/* `report` has the reasons. */
static void note_miss(const Launch *launch, const Record *record, json_t *report, const json_t *amounts)
{
    const char *directory = launch->invocation->directory,
               *given = command_line_value(launch->invocation->line, MEANS_OUTPUT);
    g_autofree char *output = given ? g_canonicalize_filename(given, directory) : g_strconcat(directory, "/", NULL);
    json_object_update_new(report, json_pack("{so so}", "name", unit_name(launch), "output", json_from_bytes(output)));
    if (tell_worker(launch, record, report))
        return;
    g_mkdir_with_parents(launch->notes, 0700);
    count(launch, amounts);
    g_autofree char *time = text_time(g_get_real_time());
    json_object_update_new(
        report, json_pack("{so ss}", "directory", json_from_bytes(launch->invocation->directory), "time", time));
    g_autofree char *text = json_canonical(report);
    g_autofree char *path = path_join(launch->notes, REPORT_LAST_MISS);
    temp_file_replace(path, text, strlen(text));
}

void report_hit(const Launch *launch, const char *counter, const char *despite, const Record *record)
{
    json_int_t saved = CLAMP(record->result->microseconds, 0, G_TIME_SPAN_DAY);
    g_autoptr(json_t) report = json_pack("{sb sI}", "cached", true, "microseconds_saved", saved);
    g_autoptr(json_t) amounts = json_pack("{si sI}", counter, 1, "microseconds_saved", saved);
    if (despite)
        json_object_set_new(amounts, despite, json_integer(1));
    if (!tell_worker(launch, NULL, report))
        count(launch, amounts);
}

void report_tried(Launch *launch, const Record *record)
{
    launch->tried = launch->tried ? launch->tried : text_list_new();
    text_list_add_once(launch->tried, record->digest.hex);
}

/* As if it had run in this checkout, so that only the differences that count are named; or NULL. */
static Record *bring_here(const Launch *launch, const Record *earlier)
{
    GStrv then = earlier && launch->kin && !launch->refusal ? earlier->result->roots : NULL;
    Words now = then ? (Words)launch->kin->roots : NULL;
    bool has_moved = then && g_strv_length(then) == g_strv_length((GStrv)now) && !g_strv_equal((Words)then, now);
    g_autoptr(UnitCommand) command = has_moved ? record_command(earlier) : NULL;
    if (!command)
        return NULL;
    g_autoptr(GPtrArray) texts = text_list_new();
    for (GStrv word = command->argv; *word; word++) {
        g_ptr_array_add(texts, *word);
        *word = kin_replace_roots(*word, (Words)then, now);
    }
    g_ptr_array_add(texts, command->directory);
    command->directory = kin_replace_roots(command->directory, (Words)then, now);
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(Seen));
    array_each (const Seen, seen, earlier->seen) {
        Seen moved = *seen;
        g_ptr_array_add(texts, kin_replace_roots(seen->folder, (Words)then, now));
        moved.folder = texts->pdata[texts->len - 1];
        g_array_append_val(entries, moved);
    }
    return local_cache_make_record(launch->cache, command, earlier->result, entries);
}

static json_t *find_reasons(const Launch *launch, const Record *first, const Record *record, json_t *report)
{
    g_autoptr(GPtrArray) loaded = g_ptr_array_new_with_free_func((GDestroyNotify)record_free);
    g_autoptr(GPtrArray) records = g_ptr_array_new();
    if (first)
        g_ptr_array_add(records, (Record *)first);
    Digest digest;
    list_each (const char, hex, launch->tried) {
        bool is_other = digest_parse(hex, &digest) && !(first && digest_equal(&digest, &first->digest));
        Record *other = is_other ? record_load(local_cache_store(launch->cache), &digest, NULL) : NULL;
        if (other)
            g_ptr_array_add(loaded, other);
    }
    g_ptr_array_extend(records, loaded, NULL, NULL);
    const Record *elsewhere = nearest_choose(records, record, report);
    g_autoptr(Record) moved = bring_here(launch, elsewhere);
    const Record *earlier = moved ? moved : elsewhere;
    json_t *reasons = explain_miss(&(Miss){earlier, record, launch->no_cache,
                                           earlier && !toolchains_vouch_for(launch, earlier->result->toolchain)});
    if (launch->refusal)
        json_array_append_new(reasons, json_from_bytes(launch->refusal));
    return reasons;
}

/* Gives a report with the reasons. */
static json_t *explain(const Launch *launch, const Record *earlier, const Record *record, json_t *amounts)
{
    const char *reason = record->result->uncached;
    g_autofree char *counter = explain_uncached(reason) ? g_strconcat("uncached.", reason, NULL) : NULL;
    if (counter)
        json_object_set_new(amounts, counter, json_integer(1));
    json_t *report = json_object();
    /* A job's worker explains, because the job may not see what other jobs compiled. */
    if (!launch->invocation->mode->has_worker)
        json_object_set_new(report, "reasons", find_reasons(launch, earlier, record, report));
    return report;
}

void report_run(const Launch *launch, const Record *earlier, const Record *record)
{
    json_int_t passes = record->result->passes ? g_strv_length(record->result->passes) : 0,
               runs = record->result->pass_runs;
    g_autoptr(json_t) amounts = json_pack("{si sI sI}", "farm_runs", 1, "pass_runs", runs, "pass_hits", passes - runs);
    g_autoptr(json_t) report = explain(launch, earlier, record, amounts);
    note_miss(launch, record, report, amounts);
}

bool report_is_news(const Launch *launch, const char *kind)
{
    if (launch->invocation->mode->has_worker)
        return false;
    g_autofree char *path = g_strdup_printf("%s/said.%s%s", launch->notes, kind,
                                            g_str_equal(kind, "unreachable") ? "" : launch->invocation->tool);
    struct stat status;
    if (stat(path, &status) == 0 && g_get_real_time() / G_USEC_PER_SEC - status.st_mtime > QUIET_SECONDS)
        unlink(path);
    auto_fd int created = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool said = created < 0 && errno == EEXIST;
    utimensat(AT_FDCWD, path, NULL, 0);
    return !said;
}

void report_trouble(const Launch *launch, const Trouble *trouble)
{
    g_autoptr(json_t) amounts = json_pack("{si}", trouble->ran_locally ? "local_runs" : "errors", 1);
    g_autoptr(json_t) report =
        trouble->record ? explain(launch, trouble->earlier, trouble->record, amounts) : json_pack("{s[]}", "reasons");
    g_autofree char *counter = g_strconcat("uncached.", trouble->kind, NULL);
    g_autofree char *reason =
        g_strconcat(trouble->ran_locally ? "it ran on this machine: " : "it did not run: ", trouble->message, NULL);
    if (trouble->kind)
        json_object_set_new(amounts, counter, json_integer(1));
    if (trouble->kind || !trouble->record)
        json_array_insert_new(json_object_get(report, "reasons"), 0, json_from_bytes(reason));
    note_miss(launch, NULL, report, amounts);
}
