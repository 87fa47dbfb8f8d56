#include "client/commands/commands.h"

#include "client/commands/credentials.h"
#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <stdio.h>

/* Admits `public_key`, and prints its client.json, with `pair` where this machine made it. */
static bool admit(Cli *cli, unsigned arguments, const KeyPair *pair, GError **error)
{
    g_autoptr(json_t) body = credentials_parse(cli, "key", arguments, error);
    if (!body)
        return false;
    json_object_set_new(body, "public_key", json_from_bytes(pair ? pair->public_key.hex : cli->arguments[2]));
    g_autoptr(json_t) added = cli_call(cli, "POST", "/v1/keys", body, error);
    if (!added)
        return false;
    g_autoptr(json_t) config = config_describe(json_text_or(added, "url", cli->config->url), pair,
                                               &cli->config->farm_key, json_text(added, "tls_pin"));
    cli_print_json(config);
    return true;
}

bool command_key_create(Cli *cli, GError **error)
{
    KeyPair pair = key_generate();
    return admit(cli, 1, &pair, error);
}

bool command_key_add(Cli *cli, GError **error)
{
    return admit(cli, 2, NULL, error);
}

bool command_key_generate(Cli *cli, GError **error)
{
    g_autofree char *folder = folders_settings();
    g_autofree char *path = path_join(folder, GENERATED_KEY_NAME);
    auto_fd int made = cli_parse(cli, NULL, 0, 0, error) ? fs_make_folder(folder, 0700, error) : -1;
    KeyPair pair;
    if (made < 0 || !key_load_or_create(path, &pair, error))
        return false;
    g_autoptr(json_t) result = json_pack("{ss so}", "public_key", pair.public_key.hex, "file", json_from_bytes(path));
    if (cli->json)
        cli_print_json(result);
    else
        puts(pair.public_key.hex);
    fprintf(stderr,
            "The secret half is in %s. An admin runs 'accelfarm key add NAME %s --role build', and you pass what that "
            "prints to 'accelfarm login'.\n",
            path, pair.public_key.hex);
    return true;
}

bool command_key_list(Cli *cli, GError **error)
{
    return credentials_list(cli, "key", error);
}

bool command_key_revoke(Cli *cli, GError **error)
{
    return credentials_revoke(cli, "key", error);
}
