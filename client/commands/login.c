#include "client/commands/commands.h"

#include "common/base/bounds.h"
#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <unistd.h>

static Config *read_config(const char *path, const char *folder, GError **error)
{
    g_autofree char *key_path = path_join(folder, GENERATED_KEY_NAME);
    g_autofree char *seed = NULL;
    if (g_file_get_contents(key_path, &seed, NULL, NULL))
        g_strstrip(seed);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) text = g_str_equal(path, "-") ? fs_read_fd(STDIN_FILENO, "stdin", MAX_MANIFEST_SIZE, &cause)
                                                    : fs_read_file(AT_FDCWD, path, MAX_MANIFEST_SIZE, &cause);
    if (text)
        return config_parse(text, path, seed, error);
    return fail_as_null(error, FARM_ERROR_INVALID, &cause);
}

/* The file that is replaced may hold the only copy of a key. */
static bool keep_earlier(const char *path, const Config *config, GError **error)
{
    g_autoptr(Config) earlier = config_load(path, NULL);
    if (!earlier || g_str_equal(earlier->key.public_key.hex, config->key.public_key.hex))
        return true;
    g_autofree char *kept = g_strdup_printf("%s.%.8s", path, earlier->key.public_key.hex);
    if (rename(path, kept) < 0)
        return fail_errno(error, "cannot move '%s' aside", path);
    fprintf(stderr, "accelfarm: the earlier login is kept in %s\n", kept);
    return true;
}

bool command_login(Cli *cli, GError **error)
{
    g_autofree char *folder = folders_settings();
    g_autofree char *path = path_join(folder, "client.json");
    cli->config = cli_parse(cli, NULL, 1, 1, error) ? read_config(cli->arguments[1], folder, error) : NULL;
    g_autoptr(json_t) self = cli->config ? cli_identify(cli, error) : NULL;
    auto_fd int made = self ? fs_make_folder(folder, 0700, error) : -1;
    if (made < 0)
        return false;
    const Config *config = cli->config;
    g_autoptr(json_t) complete = config_describe(config->url, &config->key, &config->farm_key, config->tls_pin);
    g_autofree char *text = json_pretty(complete);
    if (!keep_earlier(path, config, error) || !fs_write_secret(path, text, error))
        return false;

    const json_t *key = json_object_get(self, "key");
    if (!cli_report_json(cli, self))
        cli_print_line(stdout, "logged in to %s as '%s', with the role %s", config->url, json_text_or(key, "name", ""),
                       json_text_or(key, "role", ""));
    strv_each (variable, WORDS("ACCELFARM_CONFIG", "ACCELFARM_CONFIG_JSON"))
        if (g_getenv(variable))
            fprintf(stderr, "accelfarm: %s is set, and takes the place of this login\n", variable);
    return true;
}
