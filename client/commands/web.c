#include "client/commands/commands.h"

bool command_web(Cli *cli, GError **error)
{
    if (!cli_parse(cli, NULL, 0, 1, error))
        return false;
    const char *given = cli->arguments[1], *id = given && *given != '/' ? given : NULL;
    g_autofree char *route = id ? cli_route("/v1/jobs/%s", id) : NULL;
    g_autoptr(json_t) job = id ? cli_call(cli, "GET", route, NULL, error) : json_null();
    g_autoptr(json_t) login = job ? cli_call(cli, "POST", "/v1/logins", NULL, error) : NULL;
    if (!login)
        return false;
    g_autofree char *page = id ? cli_route("&to=/jobs/%s", id) : given ? cli_route("&to=%s", given) : NULL;
    g_autofree char *whole = g_strconcat(json_text_or(login, "url", ""), page, NULL);
    g_autofree char *link = text_printable(whole);
    json_object_set_new(login, "url", json_string(link));
    if (cli_report_json(cli, login))
        return true;
    fprintf(stderr, "This link logs one browser in, to read as your key. It works once, within %d minutes.\n",
            (int)(json_int(login, "expires_in") / 60));
    if (cli->config->tls_pin && g_str_has_prefix(link, "https:"))
        fputs("Unless the farm has a certificate from an authority, the browser will warn of it.\n", stderr);
    puts(link);
    return true;
}
