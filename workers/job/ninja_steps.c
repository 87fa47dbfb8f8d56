#include "workers/job/ninja_steps.h"

#include "common/project/layout.h"
#include "workers/unit/step.h"

#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define HEAD "{\"method\":\"POST\",\"target\":\"" STEP_ROUTE "\",\"body\":true}"

static struct __attribute__((packed)) {
    uint32_t head_size;
    char head[sizeof HEAD - 1];
    uint32_t size;
    char body[256 * 1024];
} call;

/* -1 before the first step, and once the worker has gone. */
static int worker = -1;

static bool add(const char *text)
{
    size_t size = strlen(text) + 1;
    if (size > sizeof call.body - call.size)
        return false;
    memcpy(call.body + call.size, text, size);
    call.size += (uint32_t)size;
    return true;
}

static bool describe(const char *command, char *const *variables)
{
    char folder[PATH_MAX];
    mode_t mask = umask(0);
    umask(mask);
    call.head_size = sizeof call.head;
    memcpy(call.head, HEAD, sizeof call.head);
    call.size = 0;
    bool fits = mask == LAYOUT_UMASK && getcwd(folder, sizeof folder) && add(command) && add(folder);
    for (; fits && *variables; variables++)
        fits = add(*variables);
    return fits;
}

/* ninja blocks its signals, other than while it waits for its steps. Gives the frame's size, or -1. */
static long skip_frame(void)
{
    uint32_t size;
    bool whole = recv(worker, &size, sizeof size, MSG_WAITALL) == sizeof size && size <= sizeof call.body &&
                 (size == 0 || recv(worker, call.body, size, MSG_WAITALL) == size);
    return whole ? (long)size : -1;
}

static bool is_connected(void)
{
    static const struct sockaddr_un address = {AF_UNIX, LAYOUT_JOB_SOCKET};
    if (worker >= 0)
        return true;
    worker = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return connect(worker, &address, sizeof address) == 0;
}

bool ninja_steps_offer(const char *command, char *const *variables)
{
    if (*command != '/' || !describe(command, variables))
        return false;
    ssize_t size = (ssize_t)(sizeof call - sizeof call.body + call.size);
    long reply = is_connected() && send(worker, &call, (size_t)size, MSG_NOSIGNAL) == size ? skip_frame() : -1;
    if (reply >= 0 && (reply == 0 || skip_frame() == 0) && skip_frame() > 0)
        return reply > 0;
    close(worker);
    worker = -1;
    return false;
}
