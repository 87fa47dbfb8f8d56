#include "client/commands/commands.h"

#include "common/base/folders.h"
#include "common/base/fs.h"

#include <unistd.h>

/* Each gives what it found, which the caller owns, or fails with the remedy. It may rely on the checks before it. */
typedef char *(*Check)(Cli *cli, GError **error);

static char *check_cache(Cli *cli G_GNUC_UNUSED, GError **error)
{
    g_autofree char *path = folders_cache();
    auto_fd int folder = fs_make_folder(path, 0700, NULL);
    if (folder >= 0 && access(path, W_OK) == 0)
        return g_steal_pointer(&path);
    return fail_null(error, FARM_ERROR_SYSTEM,
                     "cannot write to '%s', so every file is read again for each build; set ACCELFARM_CACHE_DIR", path);
}

/* Only the worker itself can tell, since AppArmor judges by the program. */
static char *check_sandbox(Cli *cli G_GNUC_UNUSED, GError **error)
{
    g_autofree char *worker = fs_find_program("accelfarm-worker", NULL), *said = NULL;
    int status;
    if (!worker)
        return g_strdup("no worker is installed here, and a client needs no sandbox");
    if (!g_spawn_sync(NULL, (char **)WORDS(worker, "--check"), NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                      &said, &status, error))
        return NULL;
    return status == 0 ? g_strdup("this machine can be a worker")
                       : fail_null(error, FARM_ERROR_SYSTEM, "%s", g_strchomp(said));
}

static char *check_config(Cli *cli, GError **error)
{
    if (!cli_connect(cli, error))
        return NULL;
    struct stat status;
    bool shared = stat(cli->config->origin, &status) == 0 && (status.st_mode & 077);
    return g_strconcat(cli->config->origin, shared ? " (others may read its key; chmod 600 it)" : "", NULL);
}

static char *check_farm(Cli *cli, GError **error)
{
    g_autoptr(json_t) self = cli_identify(cli, error);
    const json_t *key = json_object_get(self, "key");
    return self ? g_strdup_printf(
                      "%s, version %s; key '%s' with the role %s, expires %s; clocks differ by %" G_GINT64_FORMAT " s",
                      cli->config->url, json_text_or(self, "version", ""), json_text_or(key, "name", ""),
                      json_text_or(key, "role", ""), json_text_or(key, "expires", "never"),
                      ABS(json_int(self, "time") - g_get_real_time() / G_USEC_PER_SEC))
                : NULL;
}

static char *check_targets(Cli *cli, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) status = cli_call(cli, "GET", "/v1/status", NULL, &cause);
    if (error_is(cause, FARM_ERROR_FORBIDDEN))
        return g_strdup("not shown to a key of this role");
    g_autoptr(GPtrArray) targets = text_list_new();
    json_each (worker, json_object_get(status, "workers"))
        json_each (toolchain, json_object_get(worker, "toolchains"))
            text_list_add_once(targets, json_text_or(toolchain, "target", ""));
    if (targets->len > 0)
        return text_join(", ", text_list_words(targets));
    if (json_array_size(json_object_get(status, "workers")) > 0)
        return g_strdup("the workers have no toolchain, and take only builds that declare an environment");
    return fail_null(error, FARM_ERROR_NO_TOOLCHAIN, "%s",
                     cause ? cause->message
                           : "no worker is connected; start accelfarm-worker with a key of this namespace");
}

static const struct {
    const char *name;
    Check run;
    bool needed_by_rest;
    bool only_for_workers; /* a client can do without, so it leaves the status alone */
} checks[] = {{"cache", check_cache, false},
              {"sandbox", check_sandbox, false, true},
              {"config", check_config, true},
              {"farm", check_farm, true},
              {"targets", check_targets, false}};

bool command_doctor(Cli *cli, GError **error)
{
    if (!cli_parse(cli, NULL, 0, 0, error))
        return false;
    g_autoptr(json_t) results = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        g_autoptr(GError) cause = NULL;
        g_autofree char *found = checks[i].run(cli, &cause);
        json_array_append_new(results, json_pack("{ss sb so}", "check", checks[i].name, "ok", found != NULL, "detail",
                                                 json_from_bytes(found ? found : cause->message)));
        cli->status = MAX(cli->status, found || checks[i].only_for_workers ? 0 : cli_status_for(cause));
        if (!found && checks[i].needed_by_rest)
            break;
    }
    g_autoptr(json_t) report = json_pack("{sb sO}", "ok", cli->status == 0, "checks", results);
    if (!cli_report_json(cli, report))
        cli_print_table(results, WORDS("check", "ok", "detail"));
    return true;
}
