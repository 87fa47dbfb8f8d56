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

static void print_status(const Cli *cli, const json_t *status)
{
    const json_t *queue = json_object_get(status, "queue"), *cache = json_object_get(status, "cache"),
                 *workers = json_object_get(status, "workers");
    g_autofree char *size = g_format_size_full((uint64_t)json_int(cache, "bytes"), G_FORMAT_SIZE_IEC_UNITS);
    printf("farm:   %s\n", cli->config->url);
    printf("queue:  %" G_GINT64_FORMAT " running, %" G_GINT64_FORMAT " waiting\n", json_int(queue, "running"),
           json_int(queue, "queued"));
    printf("cache:  %" G_GINT64_FORMAT " results, %" G_GINT64_FORMAT " blobs, %s\n", json_int(cache, "results"),
           json_int(cache, "blobs"), size);
    print_pools(json_object_get(status, "slurm"));
    putchar('\n');
    json_each (worker, workers) {
        json_t *targets = json_array();
        json_each (toolchain, json_object_get(worker, "toolchains"))
            if (!json_has_word(targets, json_text_or(toolchain, "target", "")))
                json_array_append(targets, json_object_get(toolchain, "target"));
        json_object_set_new(worker, "targets", targets);
        json_object_set(worker, "worker", json_object_get(worker, "name"));
        g_autofree char *memory = g_format_size_full((uint64_t)json_int(worker, "memory"), G_FORMAT_SIZE_IEC_UNITS);
        json_object_set_new(worker, "memory", json_string(json_int(worker, "memory") ? memory : ""));
        json_object_set_new(worker, "state", json_string(json_flag(worker, "draining") ? "draining" : "ready"));
    }
    if (json_array_size(workers) > 0)
        cli_print_table(workers, WORDS("worker", "state", "busy", "slots", "memory", "targets"));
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
