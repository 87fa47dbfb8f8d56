#include "client/commands/commands.h"

#include "client/commands/credentials.h"

#include <stdio.h>

bool command_token_create(Cli *cli, GError **error)
{
    g_autoptr(json_t) body = credentials_parse(cli, "token", 1, error);
    g_autoptr(json_t) added = body ? cli_call(cli, "POST", "/v1/tokens", body, error) : NULL;
    if (added && cli->json)
        cli_print_json(added);
    if (!added || cli->json)
        return added;
    puts(json_text_or(added, "token", ""));
    const char *pin = json_text(added, "tls_pin");
    g_autofree char *note = g_strdup_printf(
        "It has the scope '%s', expires at %s, and is not shown again. Use it with ACCELFARM_URL=%s%s%s",
        json_text_or(added, "scope", ""), json_text_or(added, "expires", ""), json_text_or(added, "url", ""),
        pin ? " ACCELFARM_TLS_PIN=" : "", pin ? pin : "");
    g_autofree char *shown = text_printable(note);
    fprintf(stderr, "%s\n", shown);
    return true;
}

bool command_token_list(Cli *cli, GError **error)
{
    return credentials_list(cli, "token", error);
}

bool command_token_revoke(Cli *cli, GError **error)
{
    return credentials_revoke(cli, "token", error);
}
