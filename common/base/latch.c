#include "common/base/latch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct Latch {
    int fd;
};

/* A signal handler can reach nothing but a global. */
static Latch *signalled, *draining;

Latch *latch_new(void)
{
    Latch *latch = g_new(Latch, 1);
    latch->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (latch->fd < 0)
        g_error("cannot create an eventfd: %s", g_strerror(errno));
    return latch;
}

static void on_signal(int number G_GNUC_UNUSED)
{
    int saved = errno;
    latch_set(signalled);
    if (draining)
        latch_set(draining);
    errno = saved;
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)}, NULL);
}

Latch *latch_for_signals(void)
{
    signalled = latch_new();
    handle(SIGINT, on_signal);
    handle(SIGTERM, on_signal);
    /* nohup works by ignoring this one. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        handle(SIGHUP, on_signal);
    return signalled;
}

static void on_first_termination(int number)
{
    int saved = errno;
    handle(number, on_signal);
    latch_set(draining);
    errno = saved;
}

Latch *latch_for_signals_after_drain(Latch **drain)
{
    *drain = draining = latch_new();
    latch_for_signals();
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_first_termination, .sa_flags = SA_RESTART}, NULL);
    return signalled;
}

void latch_set(Latch *latch)
{
    eventfd_write(latch->fd, 1);
}

void latch_clear(Latch *latch)
{
    eventfd_t count;
    eventfd_read(latch->fd, &count);
}

bool latch_is_set(const Latch *latch)
{
    return latch_wait(latch, 0);
}

bool latch_wait(const Latch *latch, int milliseconds)
{
    struct pollfd watched = {latch_fd(latch), POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&watched, 1, milliseconds)) > 0;
}

int latch_fd(const Latch *latch)
{
    return latch ? latch->fd : -1;
}

void latch_free(Latch *latch)
{
    close(latch->fd);
    g_free(latch);
}
