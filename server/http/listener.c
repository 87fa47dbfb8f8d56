#include "server/http/listener.h"

#include "common/base/fs.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>

typedef struct addrinfo Addresses;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Addresses, freeaddrinfo)

static Addresses *resolve(const char *address, GError **error)
{
    const char *colon = strrchr(address, ':');
    if (!colon || colon == address || !g_ascii_string_to_unsigned(colon + 1, 10, 0, 65535, NULL, NULL))
        return fail_null(error, FARM_ERROR_INVALID, "--listen takes HOST:PORT, such as 127.0.0.1:7440, not '%s'",
                         address);
    size_t bracket = *address == '[' && colon[-1] == ']';
    g_autofree char *host = g_strndup(address + bracket, (size_t)(colon - address) - 2 * bracket);
    Addresses *found = NULL;
    int cause = getaddrinfo(host, colon + 1, &(Addresses){.ai_socktype = SOCK_STREAM}, &found);
    if (cause)
        fail(error, FARM_ERROR_INVALID, "cannot listen on '%s': %s", address, gai_strerror(cause));
    return found;
}

static char *join_address(const char *host, const char *port)
{
    return strchr(host, ':') ? g_strdup_printf("[%s]:%s", host, port) : g_strdup_printf("%s:%s", host, port);
}

static void name_addresses(Listener *listener)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(listener->socket, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    bool any_ipv4 = g_str_equal(host, "0.0.0.0"), any_ipv6 = g_str_equal(host, "::");
    listener->loopback = g_str_has_prefix(host, "127.") || g_str_equal(host, "::1");
    listener->local_address = join_address(any_ipv4 ? "127.0.0.1" : any_ipv6 ? "::1" : host, port);
    listener->public_address = join_address(any_ipv4 || any_ipv6 ? g_get_host_name() : host, port);
}

bool listener_open(Listener *listener, const char *address, GError **error)
{
    g_autoptr(Addresses) found = resolve(address, error);
    if (!found)
        return false;
    listener->socket = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0 || setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(listener->socket, found->ai_addr, found->ai_addrlen) < 0 || listen(listener->socket, SOMAXCONN) < 0)
        return fail(error, FARM_ERROR_SYSTEM, "cannot listen on %s: %s; choose another address with --listen", address,
                    g_strerror(errno));
    name_addresses(listener);
    return true;
}

void listener_clear(Listener *listener)
{
    fd_close(&listener->socket);
    g_free(listener->local_address);
    g_free(listener->public_address);
}
