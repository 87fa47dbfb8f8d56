#include "client/commands/credentials.h"

#include <stdio.h>

json_t *credentials_parse(Cli *cli, const char *kind, unsigned arguments, GError **error)
{
    bool is_token = g_str_equal(kind, "token");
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
    if (!role) {
        fail(error, FARM_ERROR_INVALID, "--role is needed: %s", roles);
        return NULL;
    }
    return json_pack("{ss ss ss* ss* so*}", "name", cli->arguments[1], "role", role, "namespace", namespace, "scope",
                     scope, "expires_in", seconds ? json_integer(seconds) : NULL);
}

bool credentials_list(Cli *cli, const char *kind, GError **error)
{
    g_autofree char *plural = g_strconcat(kind, "s", NULL);
    g_autofree char *route = g_strconcat("/v1/", plural, NULL);
    g_autoptr(json_t) result = cli_parse(cli, NULL, 0, 0, error) ? cli_call(cli, "GET", route, NULL, error) : NULL;
    if (result && cli->json)
        cli_print_json(result);
    else if (result)
        cli_print_table(json_object_get(result, plural),
                        WORDS("name", "role", "namespace", "scope", "created", "expires", "revoked"));
    return result;
}

bool credentials_revoke(Cli *cli, const char *kind, GError **error)
{
    g_autofree char *namespace = NULL;
    const GOptionEntry entries[] = {
        {"namespace", 0, 0, G_OPTION_ARG_STRING, &namespace, "Its namespace (default: yours)", "NAME"}, {0}};
    if (!cli_parse(cli, entries, 1, 1, error))
        return false;
    g_autofree char *name = cli_route("%s", cli->arguments[1]);
    g_autofree char *query = cli_route("?namespace=%s", namespace ? namespace : "");
    g_autofree char *route = g_strconcat("/v1/", kind, "s/", name, query, NULL);
    g_autoptr(json_t) revoked = cli_call(cli, "DELETE", route, NULL, error);
    if (revoked && cli->json)
        cli_print_json(revoked);
    else if (revoked)
        printf("the %s '%s' is revoked\n", kind, cli->arguments[1]);
    return revoked;
}
