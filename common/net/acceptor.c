#include "common/net/acceptor.h"

#include "common/base/fs.h"
#include "common/base/text.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

struct Acceptor {
    int socket;
    unsigned most;
    AcceptorHandler handler;
    void *context;
    Latch *stop;
    GThread *thread;
    GThreadPool *pool;
    GMutex lock;
    GHashTable *open; /* the sockets of the connections */
    int64_t idle_since;
};

static void serve(void *data, void *context)
{
    Acceptor *acceptor = context;
    auto_fd int socket = GPOINTER_TO_INT(data);
    acceptor->handler(socket, acceptor->stop, acceptor->context);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&acceptor->lock);
    g_hash_table_remove(acceptor->open, data);
    acceptor->idle_since = g_get_monotonic_time();
}

static void *accept_connections(void *data)
{
    Acceptor *acceptor = data;
    struct pollfd events[] = {{acceptor->socket, POLLIN, 0}, {latch_fd(acceptor->stop), POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 && !events[1].revents) {
        g_mutex_lock(&acceptor->lock);
        bool has_room = g_hash_table_size(acceptor->open) < acceptor->most;
        int socket = has_room ? accept4(acceptor->socket, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (socket >= 0)
            g_hash_table_add(acceptor->open, GINT_TO_POINTER(socket));
        g_mutex_unlock(&acceptor->lock);
        if (socket >= 0)
            g_thread_pool_push(acceptor->pool, GINT_TO_POINTER(socket), NULL);
        else
            latch_wait(acceptor->stop, 10);
    }
    return NULL;
}

Acceptor *acceptor_start(int socket, unsigned most, AcceptorHandler handler, void *context)
{
    Acceptor *acceptor = g_new(Acceptor, 1);
    *acceptor = (Acceptor){socket,
                           most,
                           handler,
                           context,
                           latch_new(),
                           .open = g_hash_table_new(NULL, NULL),
                           .idle_since = g_get_monotonic_time()};
    g_mutex_init(&acceptor->lock);
    acceptor->pool = g_thread_pool_new(serve, acceptor, (int)most, false, NULL);
    acceptor->thread = g_thread_new("acceptor", accept_connections, acceptor);
    return acceptor;
}

int64_t acceptor_idle_time(Acceptor *acceptor)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&acceptor->lock);
    return g_hash_table_size(acceptor->open) > 0 ? 0 : g_get_monotonic_time() - acceptor->idle_since;
}

void acceptor_stop(Acceptor *acceptor)
{
    latch_set(acceptor->stop);
    g_thread_join(acceptor->thread);
    g_mutex_lock(&acceptor->lock);
    map_each (socket, nothing, acceptor->open)
        shutdown(GPOINTER_TO_INT(socket), SHUT_RDWR);
    g_mutex_unlock(&acceptor->lock);
    g_thread_pool_free(acceptor->pool, false, true);
    g_hash_table_unref(acceptor->open);
    g_mutex_clear(&acceptor->lock);
    latch_free(acceptor->stop);
    fd_close(&acceptor->socket);
    g_free(acceptor);
}
