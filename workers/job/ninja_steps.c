#include "workers/job/ninja_steps.h"

#include "workers/job/ninja_offers.h"
#include "workers/unit/step.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each has one of ninja's descriptors, which it polls. */
#define MAX_STEPS 8192
#define MAX_STEPS_FOR_SELECT 1000
#define OTHER_FILES 24
/* No process has such an id. */
#define FIRST_ID (1 << 30)

typedef enum {
    OFFERED,
    WAITING,
    RUNNING,
    DONE,
    STATES
} State;

typedef struct Step {
    struct Step *next;
    pid_t id, process;
    State state;
    int output;
    int64_t length; /* 0 where it is unknown */
    posix_spawnattr_t attributes;
    char *const *variables;
    char command[];
} Step;

static Step *first, **last = &first;
static int counts[STATES], unknown_waiting;
static int64_t length_waiting;

static void die(const char *what, int number)
{
    dprintf(STDERR_FILENO, "ninja: fatal: %s: %s\n", what, strerror(number));
    exit(1);
}

static void count(const Step *step, int change)
{
    counts[step->state] += change;
    unknown_waiting += step->state == WAITING && step->length == 0 ? change : 0;
    length_waiting += step->state == WAITING ? change * step->length : 0;
}

static void move(Step *step, State state)
{
    count(step, -1);
    step->state = state;
    count(step, 1);
}

/* Gives the end to write to, once ninja's descriptor is the other. */
static int replace_output(const Step *step)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || dup3(ends[0], step->output, O_CLOEXEC) < 0)
        die("pipe", errno);
    close(ends[0]);
    return ends[1];
}

/* A user may have only so many pipes of the usual size, so the steps that wait share one. */
static void silence(const Step *step)
{
    static int ends[2] = {-1, -1};
    if ((ends[0] < 0 && pipe2(ends, O_CLOEXEC) < 0) || dup3(ends[0], step->output, O_CLOEXEC) < 0)
        die("pipe", errno);
}

/* As ninja would have. */
static void start(Step *step)
{
    int output = replace_output(step);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    char *arguments[] = {"/bin/sh", "-c", step->command, NULL};
    int failure = posix_spawnp(&step->process, *arguments, &actions, &step->attributes, arguments, step->variables);
    if (failure)
        die("posix_spawn", failure);
    posix_spawn_file_actions_destroy(&actions);
    close(output);
    move(step, RUNNING);
}

static bool take_answer(bool may_block)
{
    int64_t answer;
    Step *step = ninja_offers_receive(may_block, &answer);
    if (!step)
        return false;
    if (answer == STEP_DONE)
        close(replace_output(step));
    step->length = answer > 0 ? answer : 0;
    move(step, answer == STEP_DONE ? DONE : WAITING);
    return true;
}

static int most_running(void)
{
    int tokens = 0;
    ioctl(NINJA_TOKENS, FIONREAD, &tokens);
    return tokens + 1;
}

/* The build's own order may put first what other steps need. So it stands, but for a step that would otherwise be left
 * running when the rest are done. */
static Step *choose(int most)
{
    Step *oldest = NULL, *longest = NULL;
    for (Step *step = first; step; step = step->next) {
        if (step->state != WAITING)
            continue;
        if (step->length == 0)
            return step;
        oldest = oldest ? oldest : step;
        longest = longest && longest->length >= step->length ? longest : step;
    }
    return longest && longest->length * most >= length_waiting ? longest : oldest;
}

/* Gives the room that is left. */
static int start_all_that_fit(void)
{
    int most = most_running();
    for (Step *step; counts[WAITING] > 0 && counts[RUNNING] < most && (step = choose(most));)
        start(step);
    return most - counts[RUNNING] - counts[WAITING] - counts[OFFERED];
}

pid_t ninja_steps_add(const char *command, char *const *variables, const posix_spawnattr_t *attributes, int output,
                      bool may_wait)
{
    static int added;
    size_t size = strlen(command) + 1;
    Step *step = malloc(sizeof *step + size);
    if (!step)
        die("malloc", errno);
    *step = (Step){.id = FIRST_ID + added++, .output = output, .attributes = *attributes, .variables = variables};
    memcpy(step->command, command, size);
    while (take_answer(ninja_offers_pending() == MAX_OFFERS))
        continue;
    bool waits = may_wait && start_all_that_fit() <= 0;
    *last = step;
    last = &step->next;
    count(step, 1);
    silence(step);
    if (!ninja_offers_send(step, command, variables, waits))
        move(step, WAITING);
    while (!may_wait && step->state == OFFERED)
        take_answer(true);
    if (!waits && step->state == WAITING)
        start(step);
    return step->id;
}

void ninja_steps_count_other(int change)
{
    counts[RUNNING] += change;
}

static int most_steps(bool may_wait)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    rlim_t most = may_wait ? MAX_STEPS : MAX_STEPS_FOR_SELECT;
    return files.rlim_cur < most + OTHER_FILES ? (int)files.rlim_cur - OTHER_FILES : (int)most;
}

int ninja_steps_room(bool may_wait)
{
    int room = start_all_that_fit();
    int free = most_steps(may_wait) - counts[OFFERED] - counts[WAITING] - counts[RUNNING] - counts[DONE];
    /* ninja's own work on a finished step overlaps with the worker's on the next. */
    if (counts[DONE] > 0)
        return 0;
    if (may_wait && unknown_waiting == 0)
        return free;
    return room < free ? room : free;
}

bool ninja_steps_advance(bool has_given_up)
{
    do {
        if (!has_given_up)
            start_all_that_fit();
    } while (take_answer(counts[DONE] == 0) || (counts[DONE] == 0 && counts[OFFERED] > 0));
    return counts[DONE] > 0 || counts[RUNNING] > 0 || counts[WAITING] == 0;
}

static Step **find(pid_t id)
{
    Step **at = &first;
    while (*at && (*at)->id != id)
        at = &(*at)->next;
    return at;
}

pid_t ninja_steps_process(pid_t id)
{
    const Step *step = *find(id);
    return step ? step->process : id;
}

bool ninja_steps_finish(pid_t id, int *status)
{
    Step **at = find(id), *step = *at;
    if (!step)
        return false;
    /* Only a ninja that was interrupted asks about a step that has not ended. */
    *status = step->state == DONE ? 0 : SIGINT;
    if (step->state == OFFERED)
        return true;
    if (step->state == RUNNING)
        syscall(SYS_wait4, step->process, status, 0, NULL);
    count(step, -1);
    *at = step->next;
    last = step->next ? last : at;
    free(step);
    return true;
}
