#include "client/commands/commands.h"

#include "client/cache/proxy.h"

#include <stdio.h>

bool command_proxy(Cli *cli, GError **error)
{
    g_autofree char *address = NULL;
    const GOptionEntry entries[] = {
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &address, "Port 0 picks a free one (default: 127.0.0.1:7441)",
         "127.0.0.1:PORT"},
        {0},
    };
    cli->config = cli_parse(cli, entries, 0, 0, error) ? config_find_for_cache(false, error) : NULL;
    const Latch *stop = cli->config ? latch_for_signals() : NULL;
    g_autoptr(Proxy) proxy = stop ? proxy_start(cli->config, address ? address : "127.0.0.1:7441", stop, error) : NULL;
    if (!proxy)
        return false;
    g_autoptr(json_t) result = json_pack("{ss}", "url", proxy_url(proxy));
    if (cli->json)
        cli_print_json(result);
    else
        printf("listening on %s\n", proxy_url(proxy));
    fflush(stdout);
    while (!latch_wait(stop, 3600 * 1000))
        continue;
    return true;
}
