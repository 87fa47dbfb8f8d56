#include "workers/options.h"

#include "common/bounds.h"
#include "common/program.h"
#include "common/text.h"

static bool complete(Options *options, const char *slots, const char *max_disk, const char *cache_size, GError **error)
{
    if (!options->config)
        return fail(error, FARM_ERROR_INVALID,
                    "--config is needed; 'accelfarm key create NAME --role worker' prints the file for it");
    if (!options->name)
        options->name = g_strndup(g_get_host_name(), 64);
    if (!options->state)
        options->state = g_build_filename(g_get_user_state_dir(), "accelfarm-worker", options->name, NULL);
    options->slots = (int)g_get_num_processors();
    options->max_disk = 32 * GIB;
    options->cache_size = 10 * GIB;
    return text_check_name("a worker's name", options->name, error) &&
           program_parse_number("--slots", slots, 1, 1024, &options->slots, error) &&
           (!max_disk || text_parse_size(max_disk, &options->max_disk, error)) &&
           (!cache_size || text_parse_size(cache_size, &options->cache_size, error));
}

Options *options_parse(char **argv, GError **error)
{
    g_autoptr(Options) options = g_new0(Options, 1);
    g_autofree char *slots = NULL;
    g_autofree char *max_disk = NULL;
    g_autofree char *cache_size = NULL;
    const GOptionEntry entries[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &options->config, "A client.json with a worker's key", "FILE"},
        {"state", 0, 0, G_OPTION_ARG_FILENAME, &options->state,
         "Where builds run and blobs are kept (default: ~/.local/state/accelfarm-worker/NAME)", "DIR"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &options->name,
         "What the farm calls this worker (default: the host's name)", "NAME"},
        {"slots", 0, 0, G_OPTION_ARG_FILENAME, &slots, "How much to run at once (default: one per CPU)", "N"},
        {"toolchain", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->toolchains,
         "A toolchain to offer, beside those that it finds", "TARGET=DIR[,name=NAME][,sysroot=DIR][,prefix=DIR]..."},
        {"hide", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->hide, "Keep a path below /usr or a toolchain from jobs",
         "PATH"},
        {"max-disk", 0, 0, G_OPTION_ARG_FILENAME, &max_disk, "The space that one job may take (default: 32G)", "SIZE"},
        {"cache-size", 0, 0, G_OPTION_ARG_FILENAME, &cache_size, "The space for blobs that it keeps (default: 10G)",
         "SIZE"},
        {0},
    };
    g_auto(GStrv) arguments = g_strdupv(argv);
    if (!program_parse_options(&arguments, NULL, "Builds for a farm, with this machine's toolchains.", entries, error))
        return NULL;
    if (arguments[1]) {
        fail(error, FARM_ERROR_INVALID, "unexpected argument '%s'; see 'accelfarm-worker --help'", arguments[1]);
        return NULL;
    }
    return complete(options, slots, max_disk, cache_size, error) ? g_steal_pointer(&options) : NULL;
}

void options_free(Options *options)
{
    g_free(options->config);
    g_free(options->state);
    g_free(options->name);
    g_strfreev(options->toolchains);
    g_strfreev(options->hide);
    g_free(options);
}
