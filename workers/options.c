#include "workers/options.h"

#include "common/base/bounds.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "workers/sandbox/usage.h"

static void set_defaults(Options *options)
{
    if (!options->name)
        options->name = g_strndup(g_get_host_name(), 64);
    if (!options->state)
        options->state = g_build_filename(g_get_user_state_dir(), "accelfarm-worker", options->name, NULL);
    options->slots = (int)g_get_num_processors();
    /* The rest is for the worker itself and the system. */
    options->memory = usage_memory_available() / 10 * 9;
    options->max_disk = 32 * GIB;
    options->cache_size = 10 * GIB;
    options->environments_size = 50 * GIB;
}

static bool parse_memory(const char *text, int64_t *bytes, GError **error)
{
    return !text ||
           (text_parse_size(text, bytes, error) &&
            (*bytes >= 64 * MIB ||
             fail(error, FARM_ERROR_INVALID, "--memory must be at least 64M; a number without a unit is in bytes")));
}

Options *options_parse(char **argv, GError **error)
{
    g_autoptr(Options) options = g_new0(Options, 1);
    g_autofree char *slots = NULL, *memory = NULL, *idle_exit = NULL, *max_disk = NULL, *cache_size = NULL,
                    *environments_size = NULL;
    const GOptionEntry entries[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &options->config, "A client.json with a worker's key", "FILE"},
        {"state", 0, 0, G_OPTION_ARG_FILENAME, &options->state,
         "Where builds run and blobs are kept (default: ~/.local/state/accelfarm-worker/NAME)", "DIR"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &options->name,
         "What the farm calls this worker (default: the host's name)", "NAME"},
        {"slots", 0, 0, G_OPTION_ARG_FILENAME, &slots, "How much to run at once (default: one per CPU)", "N"},
        {"memory", 0, 0, G_OPTION_ARG_FILENAME, &memory,
         "The memory for all that it runs (default: 90% of the machine's, its cgroup's or its Slurm job's)", "SIZE"},
        {"idle-exit", 0, 0, G_OPTION_ARG_FILENAME, &idle_exit, "Leave after this long without work", "SECONDS"},
        {"toolchain", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->toolchains,
         "A toolchain to offer, beside those that it finds", "TARGET=DIR[,name=NAME][,sysroot=DIR][,prefix=DIR]..."},
        {"hide", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->hide, "Keep a path below /usr or a toolchain from jobs",
         "PATH"},
        {"max-disk", 0, 0, G_OPTION_ARG_FILENAME, &max_disk, "The space that one job may take (default: 32G)", "SIZE"},
        {"cache-size", 0, 0, G_OPTION_ARG_FILENAME, &cache_size, "The space for blobs that it keeps (default: 10G)",
         "SIZE"},
        {"environments-size", 0, 0, G_OPTION_ARG_FILENAME, &environments_size,
         "The space for unpacked environments (default: 50G)", "SIZE"},
        {"check", 0, 0, G_OPTION_ARG_NONE, &options->check, "Only find out whether this machine can sandbox jobs",
         NULL},
        {0},
    };
    g_auto(GStrv) arguments = g_strdupv(argv);
    if (!program_parse_options(&arguments, NULL, "Builds for a farm, with this machine's toolchains.", entries, error))
        return NULL;
    set_defaults(options);
    bool valid = (!arguments[1] || fail(error, FARM_ERROR_INVALID,
                                        "unexpected argument '%s'; see 'accelfarm-worker --help'", arguments[1])) &&
                 (options->config || options->check ||
                  fail(error, FARM_ERROR_INVALID,
                       "--config is needed; 'accelfarm key create NAME --role worker' prints the file for it")) &&
                 text_check_name("a worker's name", options->name, error) &&
                 program_parse_number("--slots", slots, 1, 1024, &options->slots, error) &&
                 program_parse_number("--idle-exit", idle_exit, 1, INT32_MAX, &options->idle_exit, error) &&
                 parse_memory(memory, &options->memory, error) &&
                 (!max_disk || text_parse_size(max_disk, &options->max_disk, error)) &&
                 (!cache_size || text_parse_size(cache_size, &options->cache_size, error)) &&
                 (!environments_size || text_parse_size(environments_size, &options->environments_size, error));
    return valid ? g_steal_pointer(&options) : NULL;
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
