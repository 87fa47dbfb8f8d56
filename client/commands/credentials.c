/* The commands for keys and for tokens. */
#include "client/commands/commands.h"

#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/base/path.h"

static bool is_for_tokens(const Cli *cli)
{
    return g_str_has_prefix(cli->command->name, "token ");
}

/* Parses a command that makes one, into the body of its request. */
static json_t *parse_new(Cli *cli, unsigned arguments, GError **error)
{
    bool is_token = is_for_tokens(cli);
    const char *roles = is_token ? "guest, read or cache" : "guest, read, cache, build, worker or admin";
    g_autofree char *role = NULL;
    g_autofree char *namespace = NULL;
    g_autofree char *scope = NULL;
    g_autofree char *expires = NULL;
    const GOptionEntry entries[] = {
        {"role", 0, 0, G_OPTION_ARG_STRING, &role, roles, "ROLE"},
        {"namespace", 0, 0, G_OPTION_ARG_STRING, &namespace,
         "Whose blobs, results and workers it shares (default: yours)", "NAME"},
        {"scope", 0, 0, G_OPTION_ARG_STRING, &scope, "Where it writes CI cache entries (default: a private scope)",
         "SCOPE"},
        {"expires", 0, 0, G_OPTION_ARG_STRING, &expires,
         is_token ? "How long it lasts, such as 1y (default: 90d)"
                  : "How long it lasts, such as 30d (default: until revoked)",
         "TIME"},
        {0},
    };
    int64_t seconds = 0;
    if (!cli_parse(cli, entries, arguments, arguments, error) ||
        !text_check_name(is_token ? "a token's name" : "a key's name", cli->arguments[1], error) ||
        (expires && !text_parse_duration(expires, &seconds, error)))
        return NULL;
    if (!role)
        return fail_null(error, FARM_ERROR_INVALID, "--role is needed: %s", roles);
    return json_pack("{ss ss ss* ss* so*}", "name", cli->arguments[1], "role", role, "namespace", namespace, "scope",
                     scope, "expires_in", seconds ? json_integer(seconds) : NULL);
}

static void print_install(const json_t *added)
{
    const json_t *install = json_object_get(added, "install");
    cli_print_line(stderr, "On Linux (%s), this installs the farm's own accelfarm in ~/.local/bin:",
                   json_text_or(install, "machine", ""));
    cli_print_line(stderr, "  %s", json_text_or(install, "command", ""));
}

/* Admits `public_key`, and prints its client.json, with `pair` where this machine made it. */
static bool admit(Cli *cli, unsigned arguments, const KeyPair *pair, GError **error)
{
    g_autoptr(json_t) body = parse_new(cli, arguments, error);
    if (!body)
        return false;
    json_object_set_new(body, "public_key", json_from_bytes(pair ? pair->public_key.hex : cli->arguments[2]));
    g_autoptr(json_t) added = cli_call(cli, "POST", "/v1/keys", body, error);
    if (!added)
        return false;
    g_autoptr(json_t) config = config_describe(json_text_or(added, "url", cli->config->url), pair,
                                               &cli->config->farm_key, json_text(added, "tls_pin"));
    cli_print_json(config);
    print_install(added);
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
    if (!cli_report_json(cli, result))
        puts(pair.public_key.hex);
    fprintf(stderr,
            "The secret half is in %s. An admin runs 'accelfarm key add NAME %s --role build', and you pass what that "
            "prints to 'accelfarm login'.\n",
            path, pair.public_key.hex);
    return true;
}

bool command_token_create(Cli *cli, GError **error)
{
    g_autoptr(json_t) body = parse_new(cli, 1, error);
    g_autoptr(json_t) added = body ? cli_call(cli, "POST", "/v1/tokens", body, error) : NULL;
    if (cli_report_json(cli, added))
        return added;
    puts(json_text_or(added, "token", ""));
    const char *pin = json_text(added, "tls_pin");
    cli_print_line(stderr,
                   "It has the scope '%s', expires at %s, and is not shown again. Use it with ACCELFARM_URL=%s%s%s",
                   json_text_or(added, "scope", ""), json_text_or(added, "expires", ""), json_text_or(added, "url", ""),
                   pin ? " ACCELFARM_TLS_PIN=" : "", pin ? pin : "");
    print_install(added);
    return true;
}

bool command_credential_list(Cli *cli, GError **error)
{
    const char *plural = is_for_tokens(cli) ? "tokens" : "keys";
    g_autofree char *route = g_strconcat("/v1/", plural, NULL);
    g_autoptr(json_t) result = cli_parse(cli, NULL, 0, 0, error) ? cli_call(cli, "GET", route, NULL, error) : NULL;
    if (!cli_report_json(cli, result))
        cli_print_table(json_object_get(result, plural),
                        WORDS("name", "role", "namespace", "scope", "created", "expires", "revoked"));
    return result;
}

bool command_credential_revoke(Cli *cli, GError **error)
{
    const char *kind = is_for_tokens(cli) ? "token" : "key";
    g_autofree char *namespace = NULL;
    const GOptionEntry entries[] = {
        {"namespace", 0, 0, G_OPTION_ARG_STRING, &namespace, "Its namespace (default: yours)", "NAME"}, {0}};
    if (!cli_parse(cli, entries, 1, 1, error))
        return false;
    g_autofree char *route = cli_route("/v1/%ss/%s?namespace=%s", kind, cli->arguments[1], namespace);
    g_autoptr(json_t) revoked = cli_call(cli, "DELETE", route, NULL, error);
    if (!cli_report_json(cli, revoked))
        printf("the %s '%s' is revoked\n", kind, cli->arguments[1]);
    return revoked;
}
