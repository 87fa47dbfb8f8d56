#include "client/launcher/agent.h"

#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/net/wire.h"

#include <sys/file.h>
#include <unistd.h>

Digest agent_route(const Config *config)
{
    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add_text(hasher, config_digest(config).hex);
    strv_each (name, WORDS("http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY",
                           "SSL_CERT_FILE", "SSL_CERT_DIR"))
        hasher_add_text(hasher, g_getenv(name) ? g_getenv(name) : "");
    return hasher_finish(hasher);
}

/* Machines that share a home folder cannot share a socket. */
char *agent_socket_name(const Config *config)
{
    return g_strdup_printf("%.16s.%.24s.%s.socket", agent_route(config).hex, g_get_host_name(), ACCELFARM_VERSION);
}

char *agent_unsent_folder(const char *cache, const Config *config)
{
    return g_strdup_printf("%s/%.16s.unsent", cache, config_digest(config).hex);
}

static void leave_session(void *data G_GNUC_UNUSED)
{
    setsid();
}

/* The launcher listens before the agent starts, so it can connect at once and never has to poll. */
static bool start(int folder, const char *name, GError **error)
{
    g_autofree char *helper = fs_find_program("accelfarm-helper", error);
    if (!helper)
        return false;
    auto_fd int socket = wire_listen(folder, name);
    return (socket >= 0 || fail_errno(error, "cannot make a socket in the cache folder")) &&
           g_spawn_async_with_pipes_and_fds(NULL, WORDS(helper, AGENT_ARGUMENT), NULL,
                                            G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, leave_session,
                                            NULL, -1, -1, -1, &socket, (int[]){3}, 1, NULL, NULL, NULL, NULL, error);
}

int agent_connect(const Config *config, GError **error)
{
    g_autofree char *path = folders_cache();
    g_autofree char *name = agent_socket_name(config);
    auto_fd int folder = fs_make_folder(path, 0700, error);
    int socket = folder < 0 ? -1 : wire_connect(folder, name);
    if (folder < 0 || socket >= 0)
        return socket;

    /* A parallel build gets here many times at once. */
    auto_fd int lock = openat(folder, "agent.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    flock(lock, LOCK_EX);
    socket = wire_connect(folder, name);
    if (socket < 0 && start(folder, name, error) && (socket = wire_connect(folder, name)) < 0)
        fail(error, FARM_ERROR_UNREACHABLE, "accelfarm's helper ended as soon as it had started");
    return socket;
}
