#include "client/launcher/report.h"

#include "client/launcher/stats.h"
#include "client/launcher/toolchains.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/explain.h"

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

static void note_miss(const Launch *launch, const Record *record, json_t *reasons, json_t *amounts)
{
    g_autoptr(json_t) report = json_pack("{so so*}", "name", unit_name(launch), "reasons", reasons);
    if (tell_worker(launch, record, report))
        return;
    g_mkdir_with_parents(launch->notes, 0700);
    stats_add_all(launch->notes, amounts);
    g_autofree char *time = text_time(g_get_real_time());
    json_object_update_new(
        report, json_pack("{so ss}", "directory", json_from_bytes(launch->invocation->directory), "time", time));
    g_autofree char *text = json_canonical(report);
    g_autofree char *path = path_join(launch->notes, REPORT_LAST_MISS);
    temp_file_replace(path, text, strlen(text));
}

void report_hit(const Launch *launch, const char *counter, const Record *record)
{
    g_autoptr(json_t) report = json_pack("{sb}", "cached", true);
    g_autoptr(json_t) amounts = json_pack("{si sI}", counter, 1, "microseconds_saved",
                                          (json_int_t)CLAMP(record->result->microseconds, 0, G_TIME_SPAN_DAY));
    if (!tell_worker(launch, NULL, report))
        stats_add_all(launch->notes, amounts);
}

void report_run(const Launch *launch, const Record *earlier, const Record *record)
{
    g_autoptr(json_t) amounts = json_pack("{si}", "farm_runs", 1);
    const char *reason = record->result->uncached;
    g_autofree char *counter = explain_uncached(reason) ? g_strconcat("uncached.", reason, NULL) : NULL;
    if (counter)
        json_object_set_new(amounts, counter, json_integer(1));
    Miss miss = {earlier, record, launch->invocation->root, launch->no_cache,
                 earlier && !toolchains_vouch_for(launch, earlier->result->toolchain)};
    /* A job's worker explains, because the job may not see what other jobs compiled. */
    note_miss(launch, record, launch->invocation->mode->has_worker ? NULL : explain_miss(&miss), amounts);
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

void report_trouble(const Launch *launch, const char *kind, const char *message, bool ran_locally)
{
    g_autofree char *counter = g_strconcat("uncached.", kind, NULL);
    g_autofree char *reason = g_strconcat(ran_locally ? "it ran on this machine: " : "it did not run: ", message, NULL);
    g_autoptr(json_t) amounts = json_pack("{si si}", ran_locally ? "local_runs" : "errors", 1, counter, 1);
    note_miss(launch, NULL, json_pack("[o]", json_from_bytes(reason)), amounts);
}
