#include "client/commands/environment_toolchain.h"

#include "client/build/install.h"
#include "client/build/pins.h"
#include "client/build/run.h"
#include "common/project/layout.h"
#include "common/project/manifest.h"

/* A mistake in a manifest that may not concern this command is left to `build`. */
static json_t *read_settings(const char *entry)
{
    g_autoptr(json_t) saved =
        entry && g_file_test(MANIFEST_NAME, G_FILE_TEST_EXISTS) ? json_load_saved(MANIFEST_NAME, NULL) : NULL;
    json_t *settings = json_is_object(saved) ? json_copy(saved) : NULL;
    json_object_del(settings, "target");
    json_object_update(settings, json_object_get(json_object_get(saved, "targets"), entry ? entry : ""));
    return settings;
}

char *environment_toolchain_target(const char *entry)
{
    g_autoptr(json_t) settings = read_settings(entry);
    return g_strdup(json_text_or(settings, "target", entry));
}

/* The job keeps all that decides its environment and its toolchain. */
static void ask_for_description(json_t *settings)
{
    strv_each (key, WORDS("outputs", "reports", "test", "deps", "commit_info"))
        json_object_del(settings, key);
    json_object_set_new(settings, "env", json_pack("{ss}", LAYOUT_DESCRIBE, "1"));
}

static json_t *read_description(Cli *cli, const json_t *job, GError **error)
{
    Digest digest;
    g_autofree char *route = json_digest(json_array_get(json_object_get(job, "artifacts"), 0), "sha256", &digest, error)
                                 ? cli_route("/v1/blobs/%s", digest.hex)
                                 : NULL;
    json_t *toolchain = route ? cli_call(cli, "GET", route, NULL, error) : NULL;
    return toolchain ? json_pack("{s[o]}", "toolchains", toolchain) : NULL;
}

bool environment_toolchain_find(Cli *cli, const char *entry, json_t **list, GError **error)
{
    g_autoptr(json_t) settings = read_settings(entry);
    *list = NULL;
    if (!json_object_get(settings, "environment"))
        return true;
    g_auto(BuildRequest) request = {.folder = ".",
                                    .targets = g_strdupv((GStrv)WORDS(entry)),
                                    .out = g_strdup(DEFAULT_OUT),
                                    .busy_since = g_get_real_time()};
    g_auto(Project) project = {.leaves_artifacts = true};
    g_autoptr(json_t) jobs = json_array();
    if (!cli_connect(cli, error) || !project_from_folder(&project, &request, cli->config, cli_memo(cli), error))
        return false;
    ask_for_description(json_object_get(project.jobs, entry));
    if (!build_run(cli, &request, &project, NULL, jobs, error))
        return false;
    pins_add_environments(&project, jobs);
    if (cli->status != 0)
        return fail(error, FARM_ERROR_NO_TOOLCHAIN, "the environment of '%s' cannot be used", entry);
    *list = read_description(cli, json_array_get(jobs, 0), error);
    return *list;
}
