#include "server/http/intake.h"

#include "common/base/fs.h"
#include "common/base/latch.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define PAUSE_MILLISECONDS 10

struct Intake {
    int socket;
    struct MHD_Daemon *daemon;
    atomic_uint *open;
    unsigned most;
    Latch *stop;
    GThread *thread;
};

/* False where the daemon has no room for another. libmicrohttpd chooses the thread by the descriptor's number. */
static bool take_one(const Intake *intake)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    int socket = accept4(intake->socket, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    ++*intake->open;
    bool is_added = MHD_add_connection(intake->daemon, socket, (struct sockaddr *)&peer, size) == MHD_YES;
    *intake->open -= !is_added;
    return is_added;
}

static void *take_all(void *data)
{
    const Intake *intake = data;
    struct pollfd events[] = {{intake->socket, POLLIN, 0}, {latch_fd(intake->stop), POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(events, G_N_ELEMENTS(events), -1)) > 0 && !events[1].revents)
        if (*intake->open >= intake->most || !take_one(intake))
            latch_wait(intake->stop, PAUSE_MILLISECONDS);
    return NULL;
}

Intake *intake_start(int socket, struct MHD_Daemon *daemon, atomic_uint *open, unsigned most)
{
    Intake *intake = g_new(Intake, 1);
    *intake = (Intake){socket, daemon, open, most, latch_new()};
    intake->thread = g_thread_new("intake", take_all, intake);
    return intake;
}

void intake_stop(Intake *intake)
{
    latch_set(intake->stop);
    g_thread_join(intake->thread);
    latch_free(intake->stop);
    fd_close(&intake->socket);
    g_free(intake);
}
