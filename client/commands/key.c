#include "client/commands/commands.h"

#include "common/fs.h"
#include "common/path.h"

#include <stdio.h>

/* Admits `public_key`, and prints its client.json, with `pair` where this machine made it. */
static bool admit(Cli *cli, unsigned arguments, const KeyPair *pair, GError **error)
{
    g_autofree char *role = NULL;
    g_autofree char *namespace = NULL;
    g_autofree char *scope = NULL;
    g_autofree char *expires = NULL;
    const GOptionEntry entries[] = {
        {"role", 0, 0, G_OPTION_ARG_STRING, &role, "guest, read, cache, build, worker or admin", "ROLE"},
        {"namespace", 0, 0, G_OPTION_ARG_STRING, &namespace,
         "Whose blobs, results and workers it shares (default: yours)", "NAME"},
        {"scope", 0, 0, G_OPTION_ARG_STRING, &scope, "Where it writes CI cache entries (default: a private scope)",
         "SCOPE"},
        {"expires", 0, 0, G_OPTION_ARG_STRING, &expires, "How long it lasts, such as 30d (default: until revoked)",
         "TIME"},
        {0},
    };
    int64_t seconds = 0;
    if (!cli_parse(cli, entries, arguments, arguments, error) ||
        !text_check_name("a key's name", cli->arguments[1], error) ||
        (expires && !text_parse_duration(expires, &seconds, error)))
        return false;
    if (!role)
        return fail(error, FARM_ERROR_INVALID, "--role is needed: guest, read, cache, build, worker or admin");
    g_autoptr(json_t) body =
        json_pack("{ss so ss ss* ss* so*}", "name", cli->arguments[1], "public_key",
                  json_from_bytes(pair ? pair->public_key.hex : cli->arguments[2]), "role", role, "namespace",
                  namespace, "scope", scope, "expires_in", seconds ? json_integer(seconds) : NULL);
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
    g_autofree char *folder = config_folder();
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
    g_autoptr(json_t) result = cli_parse(cli, NULL, 0, 0, error) ? cli_call(cli, "GET", "/v1/keys", NULL, error) : NULL;
    if (result && cli->json)
        cli_print_json(result);
    else if (result)
        cli_print_table(json_object_get(result, "keys"),
                        WORDS("name", "role", "namespace", "scope", "created", "expires", "revoked"));
    return result;
}

bool command_key_revoke(Cli *cli, GError **error)
{
    g_autofree char *namespace = NULL;
    const GOptionEntry entries[] = {
        {"namespace", 0, 0, G_OPTION_ARG_STRING, &namespace, "The key's namespace (default: yours)", "NAME"}, {0}};
    if (!cli_parse(cli, entries, 1, 1, error))
        return false;
    g_autofree char *path = cli_route("/v1/keys/%s", cli->arguments[1]);
    g_autofree char *query = cli_route("?namespace=%s", namespace ? namespace : "");
    g_autofree char *route = g_strconcat(path, query, NULL);
    g_autoptr(json_t) key = cli_call(cli, "DELETE", route, NULL, error);
    if (key && cli->json)
        cli_print_json(key);
    else if (key)
        printf("the key '%s' is revoked\n", cli->arguments[1]);
    return key;
}
