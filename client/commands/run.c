#include "client/commands/commands.h"

#include "client/build/install.h"
#include "client/commands/environment_toolchain.h"
#include "client/folder/snapshot.h"
#include "client/launcher/launcher.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/target.h"

static bool check_target(const char *target, GError **error)
{
    g_autoptr(GPtrArray) names = target_names();
    g_autofree char *hint = text_suggest(target ? target : "", text_list_words(names));
    return target_find(target) || fail(error, FARM_ERROR_INVALID, "--target must name a target; %s", hint);
}

static Snapshot *list_folder(Cli *cli, GError **error)
{
    g_autofree char *here = fs_real_path(".");
    g_autofree char *home = fs_real_path(g_get_home_dir());
    if (!here || (home && path_below(home, here)))
        return fail_null(error, FARM_ERROR_INVALID,
                         "this would upload your whole home folder; run it in a project's folder");
    return snapshot_take(".", WORDS(DEFAULT_OUT, g_getenv("ACCELFARM_CONFIG")), 0, cli_memo(cli), error);
}

bool command_run(Cli *cli, GError **error)
{
    g_autofree char *entry = NULL;
    gboolean no_cache = false;
    const GOptionEntry entries[] = {
        {"target", 't', 0, G_OPTION_ARG_FILENAME, &entry,
         "Whose sandbox and toolchain to use: a target, or an entry of the manifest's", "T"},
        {"no-cache", 0, 0, G_OPTION_ARG_NONE, &no_cache, "Run it again, whatever has been kept", NULL},
        {0},
    };
    g_auto(GStrv) command = cli_take_rest(cli);
    if (!cli_parse(cli, entries, 0, 0, error))
        return false;
    g_autofree char *target = environment_toolchain_target(entry);
    if (!check_target(target, error))
        return false;
    if (!command || !*command)
        return fail(error, FARM_ERROR_INVALID, "usage: accelfarm run %s", cli->command->usage);
    g_autoptr(json_t) own = NULL;
    g_autoptr(Snapshot) snapshot = environment_toolchain_find(cli, entry, &own, error) ? list_folder(cli, error) : NULL;
    g_autofree char *text = own ? json_canonical(own) : NULL;
    if (text)
        g_setenv(ENVIRONMENT_TOOLCHAINS, text, true);
    if (snapshot)
        cli->status = launcher_run((Words)command, &mode_run, &(RunSettings){target, snapshot->listing, no_cache});
    return snapshot;
}
