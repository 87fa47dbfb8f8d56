#include "client/commands/commands.h"

#include <stdio.h>

static void print_status(const Cli *cli, const json_t *status)
{
    const json_t *queue = json_object_get(status, "queue"), *cache = json_object_get(status, "cache"),
                 *workers = json_object_get(status, "workers");
    g_autofree char *size = g_format_size_full((uint64_t)json_int(cache, "bytes"), G_FORMAT_SIZE_IEC_UNITS);
    printf("farm:   %s\n", cli->config->url);
    printf("queue:  %" G_GINT64_FORMAT " running, %" G_GINT64_FORMAT " waiting\n", json_int(queue, "running"),
           json_int(queue, "queued"));
    printf("cache:  %" G_GINT64_FORMAT " results, %" G_GINT64_FORMAT " blobs, %s\n\n", json_int(cache, "results"),
           json_int(cache, "blobs"), size);
    json_each (worker, workers) {
        json_t *targets = json_array();
        json_each (toolchain, json_object_get(worker, "toolchains"))
            if (!json_has_word(targets, json_text_or(toolchain, "target", "")))
                json_array_append(targets, json_object_get(toolchain, "target"));
        json_object_set_new(worker, "targets", targets);
        json_object_set(worker, "worker", json_object_get(worker, "name"));
    }
    if (json_array_size(workers) > 0)
        cli_print_table(workers, WORDS("worker", "busy", "slots", "targets"));
    else
        puts("No worker is connected. Start accelfarm-worker with a key from 'accelfarm key create NAME --role "
             "worker'.");
}

bool command_status(Cli *cli, GError **error)
{
    g_autoptr(json_t) status =
        cli_parse(cli, NULL, 0, 0, error) ? cli_call(cli, "GET", "/v1/status", NULL, error) : NULL;
    if (status && cli->json)
        cli_print_json(status);
    else if (status)
        print_status(cli, status);
    return status;
}
