#include "client/launcher/agent_main.h"

#include "client/launcher/agent.h"
#include "client/launcher/stats.h"
#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/net/relay.h"

#include <string.h>
#include <unistd.h>

#define IDLE_TIME (30 * G_TIME_SPAN_SECOND)
#define SEND_MILLISECONDS 500
#define RETRY_TIME (5 * G_TIME_SPAN_SECOND)

/* False where the farm is away. Counts that it refuses, as one of an earlier version does, are dropped. */
static bool send_counts(Api *api, const char *folder)
{
    g_autoptr(json_t) waiting = stats_read(folder, false);
    json_object_del(waiting, STATS_CACHE_BYTES);
    if (json_object_size(waiting) == 0)
        return true;
    g_autoptr(json_t) counts = stats_read(folder, true);
    char *text = json_canonical(counts);
    g_autoptr(GBytes) body = g_bytes_new_take(text, strlen(text));
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) reply =
        api_call(api, &(ApiCall){"POST", "/v1/counts", "application/json", body, .impatient = true}, &error);
    if (!error_is(error, FARM_ERROR_UNREACHABLE) && !error_is(error, FARM_ERROR_CANCELLED))
        return true;
    stats_add_all(folder, counts);
    return false;
}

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
    g_autofree char *unsent = agent_unsent_folder(path, config);
    mkdir(unsent, 0700);
    g_autoptr(Api) api = api_new(config, stop);
    g_autoptr(Relay) relay = relay_start(3, config, NULL, NULL);
    for (int64_t retry_at = 0; !latch_wait(stop, SEND_MILLISECONDS);) {
        if (g_get_monotonic_time() >= retry_at && !send_counts(api, unsent))
            retry_at = g_get_monotonic_time() + RETRY_TIME;
        if (relay_idle_time(relay) >= (faccessat(folder, name, F_OK, 0) == 0 ? IDLE_TIME : 1))
            break;
    }
    return 0;
}
