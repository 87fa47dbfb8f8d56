#include "workers/job/ninja_offers.h"

#include "common/project/layout.h"
#include "workers/unit/step.h"

#include <limits.h>
#include <poll.h>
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

/* The worker gives each connection a thread. */
typedef struct {
    bool is_open;
    int socket;
    void *step;
} Line;
static Line lines[MAX_OFFERS];

static bool add(const char *text)
{
    size_t size = strlen(text) + 1;
    if (size > sizeof call.body - call.size)
        return false;
    memcpy(call.body + call.size, text, size);
    call.size += (uint32_t)size;
    return true;
}

static bool describe(const char *command, char *const *variables, bool waits)
{
    char folder[PATH_MAX];
    mode_t mask = umask(0);
    umask(mask);
    call.head_size = sizeof call.head;
    memcpy(call.head, HEAD, sizeof call.head);
    call.size = 0;
    bool fits = mask == LAYOUT_UMASK && getcwd(folder, sizeof folder) && add(waits ? STEP_WAITS : "") && add(command) &&
                add(folder);
    for (; fits && *variables; variables++)
        fits = add(*variables);
    return fits;
}

static bool open_line(Line *line)
{
    static const struct sockaddr_un address = {AF_UNIX, LAYOUT_JOB_SOCKET};
    if (line->is_open)
        return true;
    *line = (Line){true, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    return connect(line->socket, &address, sizeof address) == 0;
}

static void close_line(Line *line)
{
    close(line->socket);
    line->is_open = false;
}

int ninja_offers_pending(void)
{
    int count = 0;
    for (int i = 0; i < MAX_OFFERS; i++)
        count += lines[i].step != NULL;
    return count;
}

bool ninja_offers_send(void *step, const char *command, char *const *variables, bool waits)
{
    Line *line = lines;
    while (line < lines + MAX_OFFERS && line->step)
        line++;
    bool may_compile = *command == '/' || strncmp(command, STEP_CCACHE " ", sizeof STEP_CCACHE) == 0;
    if (line == lines + MAX_OFFERS || !may_compile || !describe(command, variables, waits))
        return false;
    ssize_t size = (ssize_t)(sizeof call - sizeof call.body + call.size);
    if (open_line(line) && send(line->socket, &call, (size_t)size, MSG_NOSIGNAL) == size)
        line->step = step;
    else
        close_line(line);
    return line->step;
}

/* ninja blocks its signals, other than while it waits for its steps. Gives the frame's size, or -1. */
static long read_frame(const Line *line)
{
    uint32_t size;
    bool whole = recv(line->socket, &size, sizeof size, MSG_WAITALL) == sizeof size && size <= sizeof call.body &&
                 (size == 0 || recv(line->socket, call.body, size, MSG_WAITALL) == size);
    return whole ? (long)size : -1;
}

static int64_t read_answer(Line *line)
{
    int64_t answer = 0;
    if (read_frame(line) == sizeof answer) {
        memcpy(&answer, call.body, sizeof answer);
        bool has_ended = read_frame(line) == 0;
        if (has_ended && read_frame(line) > 0)
            return answer;
    }
    close_line(line);
    return answer;
}

void *ninja_offers_receive(bool may_block, int64_t *answer)
{
    struct pollfd polled[MAX_OFFERS];
    for (int i = 0; i < MAX_OFFERS; i++)
        polled[i] = (struct pollfd){lines[i].step ? lines[i].socket : -1, POLLIN};
    if (ninja_offers_pending() > 0)
        poll(polled, MAX_OFFERS, may_block ? -1 : 0);
    for (int i = 0; i < MAX_OFFERS; i++) {
        void *step = lines[i].step;
        if (!polled[i].revents)
            continue;
        lines[i].step = NULL;
        *answer = read_answer(&lines[i]);
        return step;
    }
    return NULL;
}
