#include "client/commands/commands.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/git_program.h"

#include <string.h>

bool command_env_push(Cli *cli, GError **error)
{
    if (!cli_parse(cli, NULL, 1, 1, error) || !cli_connect(cli, error))
        return false;
    const char *path = cli->arguments[1];
    struct stat status;
    auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return fail(error, FARM_ERROR_INVALID, "'%s' is no archive that can be read; 'docker save -o FILE' writes one",
                    path);
    if (status.st_size > MAX_BLOB_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "'%s' passes the limit of 64 GiB", path);
    g_autofree char *size = g_format_size_full((uint64_t)status.st_size, G_FORMAT_SIZE_IEC_UNITS);
    cli_warn("sending %s", size);
    Digest digest;
    ApiCall call = {"POST",
                    "/v1/images",
                    "application/x-tar",
                    .file_digest = &digest,
                    fd,
                    status.st_size,
                    .wait_seconds = MAX_GIT_SECONDS};
    g_autoptr(GBytes) reply = digest_of_fd(fd, path, &digest, error) ? api_call(cli->api, &call, error) : NULL;
    g_autoptr(json_t) pushed = api_parse_reply(reply, call.target, error);
    if (!pushed)
        g_prefix_error(error, "%s: ", path);
    else if (!cli_report_json(cli, pushed))
        cli_print_line(stdout, "%s", json_text_or(pushed, "image", ""));
    return pushed;
}

static void shorten(json_t *row)
{
    const json_t *declared = json_object_get(row, "declared");
    g_autoptr(GPtrArray) words = json_to_words(json_object_get(declared, "conda"));
    if (json_text(declared, "image"))
        g_ptr_array_insert(words, 0, g_strdup(json_text(declared, "image")));
    g_autofree char *size = g_format_size_full((uint64_t)json_int(row, "size"), G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *contents = text_join(" ", text_list_words(words));
    json_object_update_new(row, json_pack("{so ss ss}", "environment",
                                          json_sprintf("%.12s", json_text_or(row, "digest", "")), "size", size,
                                          "contents", contents));
}

bool command_env_list(Cli *cli, GError **error)
{
    g_autoptr(json_t) all =
        cli_parse(cli, NULL, 0, 0, error) ? cli_call(cli, "GET", "/v1/environments", NULL, error) : NULL;
    if (cli_report_json(cli, all))
        return all;
    const json_t *environments = json_object_get(all, "environments"), *images = json_object_get(all, "images");
    strv_each (kind, WORDS("environments", "images"))
        json_each (row, json_object_get(all, kind))
            shorten(row);
    if (json_array_size(environments) > 0)
        cli_print_table(environments, WORDS("environment", "machine", "size", "used", "workers", "contents"));
    else
        puts("No job has used an environment yet. The key 'environment' in accelfarm.json declares one.");
    if (json_array_size(images) > 0) {
        putchar('\n');
        cli_print_table(images, WORDS("image", "size", "pushed", "name"));
    }
    return true;
}
