#include "client/commands/commands.h"

static void print_pools(const json_t *pools)
{
    json_each (pool, pools) {
        printf("slurm:  %s in %s: %" G_GINT64_FORMAT " running, %" G_GINT64_FORMAT " pending, limit %" G_GINT64_FORMAT
               "\n",
               json_text_or(pool, "target", ""), json_text_or(pool, "partition", ""), json_int(pool, "running"),
               json_int(pool, "pending"), json_int(pool, "limit"));
        if (json_text(pool, "error"))
            cli_print_line(stdout, "        %s (failures: %" G_GINT64_FORMAT "; no new try before %s)",
                           json_text(pool, "error"), json_int(pool, "failures"), json_text_or(pool, "retry", ""));
    }
}

#define COUNT "%" G_GINT64_FORMAT

static char *size_of(const json_t *object, const char *key)
{
    return g_format_size_full((uint64_t)json_int(object, key), G_FORMAT_SIZE_IEC_UNITS);
}

static void print_alarms(const json_t *status)
{
    if (json_is_false(json_object_get(status, "healthy")))
        puts("alarm:  the daemon cannot write to its database or its store; see its log");
    json_each (row, json_object_get(status, "blocked"))
        cli_print_line(stdout, "alarm:  " COUNT " %s%s cannot run: waiting for %s", json_int(row, "count"),
                       g_strcmp0(json_text(row, "kind"), "job") == 0 ? "job" : "compile",
                       json_int(row, "count") == 1 ? "" : "s", json_text_or(row, "waiting_for", ""));
    json_each (worker, json_object_get(status, "lost_workers"))
        cli_print_line(stdout, "alarm:  the worker %s was lost; last heard at %s", json_text_or(worker, "name", ""),
                       json_text_or(worker, "seen", ""));
}

static void print_queue(const json_t *status)
{
    const json_t *queue = json_object_get(status, "queue");
    printf("queue:  " COUNT " running, " COUNT " waiting", json_int(queue, "running"), json_int(queue, "queued"));
    int64_t running = json_int(queue, "running_passes"), queued = json_int(queue, "queued_passes"), busy = 0, slots = 0;
    if (running + queued > 0)
        printf("; of those, " COUNT " and " COUNT " are compilers' passes", running, queued);
    json_each (worker, json_object_get(status, "workers")) {
        busy += json_int(worker, "busy");
        slots += json_int(worker, "slots");
    }
    printf("\nslots:  " COUNT " of " COUNT " busy\n", busy, slots);
}

static void print_hits(const json_t *day)
{
    static const struct {
        const char *label, *hits, *misses;
    } rows[] = {{"jobs", "job_hits", "job_misses"},
                {"compiles", "unit_hits", "unit_misses"},
                {"passes", "pass_hits", "pass_runs"},
                {"reads of the CI cache", "cache_hits", "cache_misses"}};
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        int64_t hits = json_int(day, rows[i].hits), all = hits + json_int(day, rows[i].misses);
        if (all > 0)
            g_string_append_printf(text, "%s" COUNT " of " COUNT " %s", text->len ? ", " : "", hits, all,
                                   rows[i].label);
    }
    if (text->len > 0)
        printf("hits:   %s in the last day\n", text->str);
}

static void print_status(const Cli *cli, const json_t *status)
{
    const json_t *cache = json_object_get(status, "cache"), *workers = json_object_get(status, "workers");
    g_autofree char *size = size_of(cache, "bytes");
    g_autofree char *most = size_of(cache, "max_bytes");
    printf("farm:   %s\n", cli->config->url);
    print_alarms(status);
    print_queue(status);
    printf("cache:  " COUNT " results, " COUNT " blobs, %s; the store of %s is " COUNT "%% full\n",
           json_int(cache, "results"), json_int(cache, "blobs"), size, most, json_int(cache, "percent_full"));
    print_hits(json_object_get(status, "last_day"));
    print_pools(json_object_get(status, "slurm"));
    putchar('\n');
    json_each (worker, workers) {
        json_t *targets = json_array();
        json_each (toolchain, json_object_get(worker, "toolchains"))
            if (!json_has_word(targets, json_text_or(toolchain, "target", "")))
                json_array_append(targets, json_object_get(toolchain, "target"));
        json_object_set_new(worker, "targets", targets);
        json_object_set(worker, "worker", json_object_get(worker, "name"));
        json_object_set(worker, "compiles", json_object_get(worker, "units"));
        g_autofree char *memory = size_of(worker, "memory");
        g_autofree char *in_use = size_of(worker, "memory_in_use");
        json_object_set_new(worker, "memory",
                            json_int(worker, "memory_in_use") && json_int(worker, "memory")
                                ? json_sprintf("%s of %s", in_use, memory)
                                : json_string(json_int(worker, "memory") ? memory : ""));
        json_object_set_new(worker, "state",
                            json_string(json_flag(worker, "silent")     ? "silent"
                                        : json_flag(worker, "draining") ? "draining"
                                                                        : "ready"));
    }
    if (json_array_size(workers) > 0)
        cli_print_table(workers, WORDS("worker", "state", "busy", "slots", "jobs", "compiles", "memory", "targets"));
    else if (json_array_size(json_object_get(status, "slurm")) > 0)
        puts("No worker is connected. Slurm starts one when a job waits.");
    else
        puts("No worker is connected. Start accelfarm-worker with a key from 'accelfarm key create NAME --role "
             "worker'.");
}

bool command_status(Cli *cli, GError **error)
{
    g_autoptr(json_t) status =
        cli_parse(cli, NULL, 0, 0, error) ? cli_call(cli, "GET", "/v1/status", NULL, error) : NULL;
    if (!cli_report_json(cli, status))
        print_status(cli, status);
    return status;
}
