#include "server/options.h"

#include "common/base/bounds.h"
#include "common/base/folders.h"
#include "common/base/git_program.h"
#include "common/base/path.h"
#include "common/base/program.h"
#include "common/net/config.h"
#include "server/db/db.h"

static char *scalar_text(const json_t *value)
{
    return json_is_integer(value) ? json_canonical(value) : json_to_bytes(value);
}

static bool apply_setting(const GOptionEntry *entry, const json_t *value, GError **error)
{
    if (entry->arg == G_OPTION_ARG_NONE) {
        *(gboolean *)entry->arg_data |= json_is_true(value);
        return json_is_boolean(value) ||
               fail(error, FARM_ERROR_INVALID, "'%s' must be true or false", entry->long_name);
    }
    void **slot = entry->arg_data;
    if (*slot)
        return true;
    if (entry->arg != G_OPTION_ARG_FILENAME_ARRAY) {
        *slot = scalar_text(value);
        return *slot || fail(error, FARM_ERROR_INVALID, "'%s' must be text or a whole number", entry->long_name);
    }
    g_autoptr(json_t) list = json_is_array(value) ? json_incref((json_t *)value) : json_pack("[O]", value);
    g_autoptr(GPtrArray) words = json_to_words(list);
    *slot = g_strdupv((char **)words->pdata);
    return words->len == json_array_size(list) ||
           fail(error, FARM_ERROR_INVALID, "'%s' must be a list of texts", entry->long_name);
}

static bool apply_settings(const GOptionEntry *entries, const json_t *settings, GError **error)
{
    g_autoptr(GPtrArray) names = text_list_new();
    for (const GOptionEntry *entry = entries; !g_str_equal(entry->long_name, "config"); entry++)
        g_ptr_array_add(names, g_strdup(entry->long_name));
    json_each_member (key, settings) {
        g_autofree char *name = g_strdelimit(g_strdup(key), "_", '-');
        unsigned index;
        if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, &index)) {
            g_autofree char *hint = text_suggest(name, text_list_words(names));
            return fail(error, FARM_ERROR_INVALID, "unknown key '%s'; %s", key, hint);
        }
        if (!apply_setting(&entries[index], json_object_get(settings, key), error))
            return false;
    }
    return true;
}

static bool apply_file(const GOptionEntry *entries, const char *path, GError **error)
{
    g_autoptr(json_t) settings = json_load_saved(path, error);
    if (!settings || apply_settings(entries, settings, error))
        return settings;
    g_prefix_error(error, "%s: ", path);
    return false;
}

static bool complete(Options *options, GError **error)
{
    g_autofree char *state = options->places.state ? options->places.state : folders_state();
    options->places.state = g_canonicalize_filename(state, NULL);
    Places *places = &options->places;
    places->embedded = path_join(places->state, PLACE_DATABASE);
    places->moved = path_join(places->state, PLACE_MOVED);
    places->folder = path_join(places->state, PLACE_BLOBS);
    places->mirrors = path_join(places->state, PLACE_MIRRORS);
    places->owner = path_join(places->state, PLACE_OWNER);
    places->worker = path_join(places->state, PLACE_WORKER);
    if (!options->listen)
        options->listen = g_strdup("127.0.0.1:7440");
    options->max_bytes = 20 * GIB;
    options->free_bytes = -1;
    options->cache_bytes = 10 * GIB;
    if ((options->environments_size && !text_parse_size(options->environments_size, &(int64_t){0}, error)) ||
        (options->cache_size && !text_parse_size(options->cache_size, &options->cache_bytes, error)) ||
        (options->max_size && !text_parse_size(options->max_size, &options->max_bytes, error)) ||
        (options->min_free && !text_parse_size(options->min_free, &options->free_bytes, error)))
        return false;
    if (options->max_bytes < MIB)
        return fail(error, FARM_ERROR_INVALID, "--max-size must be at least 1M; a number without a unit is in bytes");
    if (options->places.database && !db_is_url(options->places.database))
        return fail(error, FARM_ERROR_INVALID, "--database takes a URL such as postgresql://USER@HOST:5432/NAME");
    int slots;
    options->git_seconds = 600;
    options->requests_per_second = 5000;
    if (!options->tls_cert != !options->tls_key)
        return fail(error, FARM_ERROR_INVALID, "--tls-cert and --tls-key go together");
    return program_parse_number("--slots", options->slots, 1, 1024, &slots, error) &&
           program_parse_number("--rate-limit", options->rate_limit, 1, 10000000, &options->requests_per_second,
                                error) &&
           program_parse_number("--git-timeout", options->git_timeout, 1, MAX_GIT_SECONDS, &options->git_seconds,
                                error) &&
           (!options->public_url || config_check_url(options->public_url, error));
}

static const char summary[] =
    "Runs a build farm, or else one of these commands:\n"
    "  check   reads the whole store, and drops what is damaged\n"
    "  move    takes the farm in --state to --database and --blobs\n"
    "  pack    writes this installation as a portable archive, in a folder\n"
    "  retire  frees the objects that were kept for another database, which is gone for good\n"
    "  rotate  has the next start make a new key for signing results, or a new certificate";

static bool read_command(Options *options, char **words, GError **error)
{
    if (*words && g_strv_contains(WORDS("check", "move", "pack", "retire", "rotate"), *words))
        options->command = g_strdup(*words++);
    if (*words && options->command && g_strv_contains(WORDS("pack", "retire", "rotate"), options->command))
        options->subject = g_strdup(*words++);
    return !*words || fail(error, FARM_ERROR_INVALID, "unexpected argument '%s'; see 'accelfarmd --help'", *words);
}

Options *options_parse(char **argv, GError **error)
{
    g_autoptr(Options) options = g_new0(Options, 1);
    const GOptionEntry entries[] = {
        {"state", 0, 0, G_OPTION_ARG_FILENAME, &options->places.state,
         "Where the farm keeps its data (default: ~/.local/state/accelfarm)", "DIR"},
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &options->listen,
         "Where to listen; port 0 picks a free one (default: 127.0.0.1:7440)", "HOST:PORT"},
        {"slots", 0, 0, G_OPTION_ARG_FILENAME, &options->slots,
         "How much the local worker runs at once (default: one per CPU)", "N"},
        {"max-size", 0, 0, G_OPTION_ARG_FILENAME, &options->max_size, "The size of the store (default: 20G)", "SIZE"},
        {"min-free", 0, 0, G_OPTION_ARG_FILENAME, &options->min_free,
         "Disk space to keep free (default: 5% of the disk, at most 1G)", "SIZE"},
        {"database", 0, 0, G_OPTION_ARG_FILENAME, &options->places.database,
         "A PostgreSQL database (default: SQLite, in --state)", "postgresql://..."},
        {"blobs", 0, 0, G_OPTION_ARG_FILENAME, &options->places.blobs,
         "A bucket for the store, reached with the AWS_* variables (default: a folder in --state)",
         "s3://BUCKET/PREFIX"},
        {"cache-size", 0, 0, G_OPTION_ARG_FILENAME, &options->cache_size,
         "The space for copies of blobs from that bucket (default: 10G)", "SIZE"},
        {"toolchain", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->toolchains,
         "A toolchain for the local worker, beside those that it finds",
         "TARGET=DIR[,name=NAME][,sysroot=DIR][,prefix=DIR]..."},
        {"allow-git", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->allowed[RULE_GIT],
         "Git URLs that the farm may fetch (default: none)", "PREFIX[,mirror=URL][,namespace=NAME][,credentials=FILE]"},
        {"allow-url", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->allowed[RULE_URL],
         "Files that builds may download (default: none)", "PREFIX[,mirror=URL][,namespace=NAME][,credentials=FILE]"},
        {"allow-image", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->allowed[RULE_IMAGE],
         "Images that the farm may pull (default: none)", "PREFIX[,namespace=NAME][,credentials=FILE][,insecure]"},
        {"allow-channel", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->allowed[RULE_CHANNEL],
         "conda channels, beside conda-forge; 'none' turns that one off", "NAME[,mirror=URL][,namespace=NAME]"},
        {"environments-size", 0, 0, G_OPTION_ARG_FILENAME, &options->environments_size,
         "Room for the local worker's unpacked environments (default: 50G)", "SIZE"},
        {"git-timeout", 0, 0, G_OPTION_ARG_FILENAME, &options->git_timeout,
         "How long one request may wait for git, web servers, registries and channels (default: 600)", "SECONDS"},
        {"slurm", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->slurm,
         "Start workers with sbatch while work for this target waits", "TARGET,partition=NAME[,KEY=VALUE]..."},
        {"no-local-worker", 0, 0, G_OPTION_ARG_NONE, &options->no_local_worker,
         "Leave all builds to workers that dial in", NULL},
        {"rate-limit", 0, 0, G_OPTION_ARG_FILENAME, &options->rate_limit,
         "Requests a second for each key or token (default: 5000)", "N"},
        {"public-url", 0, 0, G_OPTION_ARG_FILENAME, &options->public_url, "The address that new keys are told to call",
         "URL"},
        {"tls-cert", 0, 0, G_OPTION_ARG_FILENAME, &options->tls_cert,
         "A certificate in PEM (default, off loopback: one that clients pin)", "FILE"},
        {"tls-key", 0, 0, G_OPTION_ARG_FILENAME, &options->tls_key, "The certificate's key in PEM", "FILE"},
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &options->config, "A JSON file of these settings; flags win", "FILE"},
        {0},
    };
    g_auto(GStrv) arguments = g_strdupv(argv);
    if (!program_parse_options(&arguments,
                               "[check | move | pack DIR | retire ID | rotate signing-key | rotate certificate]",
                               summary, entries, error) ||
        !read_command(options, arguments + 1, error))
        return NULL;
    return (!options->config || apply_file(entries, options->config, error)) && complete(options, error)
               ? g_steal_pointer(&options)
               : NULL;
}

void options_free(Options *options)
{
    const Places *places = &options->places;
    char *texts[] = {places->state,
                     places->database,
                     places->blobs,
                     places->embedded,
                     places->moved,
                     places->folder,
                     places->mirrors,
                     places->owner,
                     places->worker,
                     options->listen,
                     options->slots,
                     options->max_size,
                     options->min_free,
                     options->rate_limit,
                     options->cache_size,
                     options->command,
                     options->subject,
                     options->git_timeout,
                     options->public_url,
                     options->tls_cert,
                     options->tls_key,
                     options->config,
                     options->environments_size};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_strfreev(options->toolchains);
    for (RuleKind kind = 0; kind < RULE_KINDS; kind++)
        g_strfreev(options->allowed[kind]);
    g_strfreev(options->slurm);
    g_free(options);
}
