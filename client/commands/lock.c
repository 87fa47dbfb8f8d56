/* Builds a project to see what it fetches, and pins that. */
#include "client/commands/commands.h"

#include "client/build/install.h"
#include "client/build/pins.h"
#include "client/build/run.h"
#include "common/project/lock.h"

/* With `update`, it has no pins of fetches, and may have been damaged. */
static json_t *read_earlier(const Project *project, bool update, GError **error)
{
    json_t *lock = project->lock ? lock_read(project->lock, update ? NULL : error) : NULL;
    if (!lock)
        return update || !project->lock ? json_object() : NULL;
    if (update)
        lock_drop_pins(lock);
    return lock;
}

static bool pin(const Cli *cli, const Project *project, json_t *lock, const json_t *jobs, GError **error)
{
    json_each (job, jobs)
        if (!lock_add_job(lock, job, error))
            return false;
    bool changed;
    if (!pins_write(project, lock, &changed, error))
        return false;
    if (cli_report_json(cli, lock))
        return true;
    strv_each (section, WORDS("deps", "fetches"))
        json_each (entry, json_object_get(lock, section))
            cli_print_line(stdout, "%s", json_text_or(entry, "git", json_text(entry, "url")));
    json_each (entry, json_object_get(lock, "environments"))
        json_each (name, json_object_get(entry, "targets"))
            cli_print_line(stdout, "the environment of %s", json_string_value(name));
    cli_warn("%s", changed ? "wrote " LOCK_NAME : LOCK_NAME " is unchanged");
    return true;
}

bool command_lock(Cli *cli, GError **error)
{
    g_auto(BuildRequest) request = {.out = g_strdup(DEFAULT_OUT)};
    gboolean update = false;
    const GOptionEntry entries[] = {
        {"update", 0, 0, G_OPTION_ARG_NONE, &update, "Drop the pins that it has, and ask the servers again", NULL},
        {"target", 't', 0, G_OPTION_ARG_FILENAME_ARRAY, &request.targets,
         "A target, or an entry of the manifest's (default: all entries)", "T"},
        {"manifest", 0, 0, G_OPTION_ARG_FILENAME, &request.manifest,
         "A manifest on this machine (default: the source's accelfarm.json)", "FILE"},
        {0},
    };
    if (!cli_parse(cli, entries, 0, 1, error) || !cli_connect(cli, error))
        return false;
    request.folder = cli->arguments[1] ? cli->arguments[1] : ".";
    request.busy_since = g_get_real_time();
    g_auto(Project) project = {.leaves_artifacts = true};
    g_autoptr(json_t) lock = project_from_folder(&project, &request, cli->config, cli_memo(cli), error)
                                 ? read_earlier(&project, update, error)
                                 : NULL;
    if (update)
        json_object_del(project.source, "lock");
    request.update = update;
    g_autoptr(json_t) jobs = json_array();
    if (!lock || !build_run(cli, &request, &project, latch_for_signals(), jobs, error))
        return false;
    if (cli->status != 0)
        cli_warn("left " LOCK_NAME " as it was: only a build that succeeds shows all that it fetches");
    return cli->status != 0 || pin(cli, &project, lock, jobs, error);
}
