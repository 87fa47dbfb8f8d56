#include "workers/options.h"

#include "common/base/bounds.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "workers/sandbox/memory.h"

/* Those that are numbers, as they were written. */
typedef struct {
    char *slots, *memory, *idle_exit, *max_disk, *cache_size;
} Texts;

static void texts_clear(Texts *texts)
{
    g_free(texts->slots);
    g_free(texts->memory);
    g_free(texts->idle_exit);
    g_free(texts->max_disk);
    g_free(texts->cache_size);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Texts, texts_clear)

static bool parse_memory(const char *text, int64_t *bytes, GError **error)
{
    /* The rest is for the worker itself and the system. */
    *bytes = memory_available() / 10 * 9;
    return !text ||
           (text_parse_size(text, bytes, error) &&
            (*bytes >= 64 * MIB ||
             fail(error, FARM_ERROR_INVALID, "--memory must be at least 64M; a number without a unit is in bytes")));
}

static bool complete(Options *options, const Texts *texts, GError **error)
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
           program_parse_number("--slots", texts->slots, 1, 1024, &options->slots, error) &&
           program_parse_number("--idle-exit", texts->idle_exit, 1, INT32_MAX, &options->idle_exit, error) &&
           parse_memory(texts->memory, &options->memory, error) &&
           (!texts->max_disk || text_parse_size(texts->max_disk, &options->max_disk, error)) &&
           (!texts->cache_size || text_parse_size(texts->cache_size, &options->cache_size, error));
}

Options *options_parse(char **argv, GError **error)
{
    g_autoptr(Options) options = g_new0(Options, 1);
    g_auto(Texts) texts = {0};
    const GOptionEntry entries[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &options->config, "A client.json with a worker's key", "FILE"},
        {"state", 0, 0, G_OPTION_ARG_FILENAME, &options->state,
         "Where builds run and blobs are kept (default: ~/.local/state/accelfarm-worker/NAME)", "DIR"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &options->name,
         "What the farm calls this worker (default: the host's name)", "NAME"},
        {"slots", 0, 0, G_OPTION_ARG_FILENAME, &texts.slots, "How much to run at once (default: one per CPU)", "N"},
        {"memory", 0, 0, G_OPTION_ARG_FILENAME, &texts.memory,
         "The memory for all that it runs (default: 90% of the machine's, its cgroup's or its Slurm job's)", "SIZE"},
        {"idle-exit", 0, 0, G_OPTION_ARG_FILENAME, &texts.idle_exit, "Leave after this long without work", "SECONDS"},
        {"toolchain", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->toolchains,
         "A toolchain to offer, beside those that it finds", "TARGET=DIR[,name=NAME][,sysroot=DIR][,prefix=DIR]..."},
        {"hide", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->hide, "Keep a path below /usr or a toolchain from jobs",
         "PATH"},
        {"max-disk", 0, 0, G_OPTION_ARG_FILENAME, &texts.max_disk, "The space that one job may take (default: 32G)",
         "SIZE"},
        {"cache-size", 0, 0, G_OPTION_ARG_FILENAME, &texts.cache_size,
         "The space for blobs that it keeps (default: 10G)", "SIZE"},
        {0},
    };
    g_auto(GStrv) arguments = g_strdupv(argv);
    if (!program_parse_options(&arguments, NULL, "Builds for a farm, with this machine's toolchains.", entries, error))
        return NULL;
    if (arguments[1]) {
        fail(error, FARM_ERROR_INVALID, "unexpected argument '%s'; see 'accelfarm-worker --help'", arguments[1]);
        return NULL;
    }
    return complete(options, &texts, error) ? g_steal_pointer(&options) : NULL;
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
