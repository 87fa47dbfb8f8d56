#include "client/launcher/agent_main.h"

#include "client/launcher/agent.h"
#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/net/relay.h"

#include <unistd.h>

#define IDLE_TIME (30 * G_TIME_SPAN_SECOND)

int agent_main(void)
{
    g_autoptr(Config) config = config_find(NULL);
    g_autofree char *path = folders_cache();
    auto_fd int folder = fs_open_folder(AT_FDCWD, path, NULL);
    /* It must not keep a build's folder in use. */
    if (!config || folder < 0 || chdir("/") < 0)
        return 1;
    g_autofree char *name = agent_socket_name(config);
    const Latch *stop = latch_for_signals();
    g_autoptr(Relay) relay = relay_start(3, config, NULL, NULL);
    while (!latch_wait(stop, 1000) && relay_idle_time(relay) < (faccessat(folder, name, F_OK, 0) == 0 ? IDLE_TIME : 1))
        continue;
    return 0;
}
