#include "workers/sandbox/supervisor.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/json.h"
#include "workers/sandbox/usage.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Between two looks at a sandbox. Old ones get the longest, and all get the shortest where memory is running out. */
#define SHORTEST_GAP (5 * G_TIME_SPAN_MILLISECOND)
#define USUAL_GAP (100 * G_TIME_SPAN_MILLISECOND)
#define LONGEST_GAP (2 * G_TIME_SPAN_SECOND)
/* Below this much free space, a compiler's writes may have failed without its noticing. */
#define DISK_FLOOR (32 * MIB)

typedef struct {
    Launched *launched;
    const Command *command;
    Outcome *outcome;
    GString *reports;
    pid_t first; /* the sandbox's process 1; everything in the sandbox dies with it */
    bool exited;
    bool cancelled;
    bool disk_full;
    bool killed;
    int64_t started_at;
    int64_t next_sample;
    int64_t next_disk_walk;
    int64_t memory; /* at the last look */
    int64_t printed;
} Supervisor;

static void exceed(Supervisor *supervisor, const char *what, char *amount, const char *remedy)
{
    if (!supervisor->outcome->limit)
        supervisor->outcome->limit = g_strdup_printf("it passed its %s limit of %s%s", what, amount, remedy);
    g_free(amount);
}

static char *size_text(int64_t bytes)
{
    return g_format_size_full((uint64_t)bytes, G_FORMAT_SIZE_IEC_UNITS);
}

static void read_reports(Supervisor *supervisor)
{
    char buffer[1024];
    ssize_t got = TEMP_FAILURE_RETRY(read(supervisor->launched->status, buffer, sizeof buffer));
    if (got <= 0) {
        fd_close(&supervisor->launched->status);
        return;
    }
    GString *reports = g_string_append_len(supervisor->reports, buffer, got);
    for (const char *end; (end = strchr(reports->str, '\n'));) {
        g_autoptr(json_t) report = json_parse(reports->str, (size_t)(end - reports->str), "report", NULL);
        if (json_object_get(report, "child-pid"))
            supervisor->first = (pid_t)json_int(report, "child-pid");
        if (json_object_get(report, "exit-code")) {
            supervisor->exited = true;
            supervisor->outcome->status = (int)json_int(report, "exit-code");
        }
        g_string_erase(reports, 0, end + 1 - reports->str);
    }
}

static void read_output(Supervisor *supervisor, int index)
{
    const Command *command = supervisor->command;
    char buffer[65536];
    ssize_t got = TEMP_FAILURE_RETRY(read(supervisor->launched->output[index], buffer, sizeof buffer));
    if (got <= 0) {
        fd_close(&supervisor->launched->output[index]);
        return;
    }
    int64_t room = command->limits.output - supervisor->printed;
    if (got > room)
        exceed(supervisor, "log", size_text(command->limits.output), "; make it print less");
    if (room > 0)
        command->output(index + 1, buffer, (size_t)MIN(got, room), command->context);
    supervisor->printed += got;
}

static void measure_disk(Supervisor *supervisor, int64_t now)
{
    const Limits *limits = &supervisor->command->limits;
    if (!limits->disk_folder)
        return;
    supervisor->disk_full |= usage_free_space(limits->disk_folder) < DISK_FLOOR;
    if (now < supervisor->next_disk_walk && !supervisor->disk_full)
        return;
    if (fs_measure(limits->disk_folder, limits->disk) > limits->disk)
        exceed(supervisor, "disk", size_text(limits->disk), "; the worker's --max-disk raises it");
    /* Walking may take a twentieth of the time. */
    supervisor->next_disk_walk = now + MAX(G_USEC_PER_SEC / 2, 20 * (g_get_monotonic_time() - now));
}

static void plan_next_look(Supervisor *supervisor, int64_t memory, int64_t cost)
{
    const Limits *limits = &supervisor->command->limits;
    int64_t now = g_get_monotonic_time(), gap = CLAMP((now - supervisor->started_at) / 10, USUAL_GAP, LONGEST_GAP);
    int64_t safe = limits->claim ? memory_claim_note(limits->claim, memory) : LONGEST_GAP;
    /* Looking takes a fiftieth of a core while memory is plentiful, and up to a fifth as it runs out. Waiting for a
     * core is no cost: a busy machine needs the looks most. */
    gap = MIN(MAX(limits->more_processes ? USUAL_GAP : gap, 50 * cost), MIN(safe, LONGEST_GAP));
    supervisor->next_sample = now + MAX(MAX(gap, SHORTEST_GAP), MIN(4 * cost, LONGEST_GAP / 4));
}

static void measure(Supervisor *supervisor)
{
    const Limits *limits = &supervisor->command->limits;
    int64_t now = g_get_monotonic_time();
    if (now < supervisor->next_sample || !supervisor->first)
        return;
    if (now - supervisor->started_at > limits->seconds * G_USEC_PER_SEC)
        exceed(supervisor, "time", g_strdup_printf("%" G_GINT64_FORMAT " s", limits->seconds),
               "; 'timeout' in the manifest raises it");
    int64_t began = usage_thread_time();
    Usage usage = usage_of_processes(supervisor->first);
    /* Just after a fork, parent and child both count the same memory. */
    if (usage.memory > supervisor->memory + supervisor->memory / 2 && usage.memory > 64 * MIB)
        usage.memory = MIN(usage.memory, usage_of_processes(supervisor->first).memory);
    if (MIN(usage.memory, supervisor->memory) > limits->memory)
        exceed(supervisor, "memory", size_text(limits->memory), "; 'memory' in the manifest raises it");
    supervisor->memory = usage.memory;
    if (usage.threads > limits->processes + (limits->more_processes ? *limits->more_processes : 0))
        exceed(supervisor, "process", g_strdup_printf("%" G_GINT64_FORMAT, limits->processes),
               "; make it run less at once");
    plan_next_look(supervisor, usage.memory, usage_thread_time() - began);
    measure_disk(supervisor, g_get_monotonic_time());
}

static bool is_crowded_out(const Supervisor *supervisor)
{
    const MemoryClaim *claim = supervisor->command->limits.claim;
    return claim && claim->crowding;
}

/* Returns once bubblewrap itself has exited. */
static void follow(Supervisor *supervisor)
{
    Launched *launched = supervisor->launched;
    while (launched->status >= 0) {
        struct pollfd events[] = {{launched->output[0], POLLIN, 0},
                                  {launched->output[1], POLLIN, 0},
                                  {launched->status, POLLIN, 0},
                                  {supervisor->cancelled ? -1 : latch_fd(supervisor->command->cancel), POLLIN, 0}};
        bool measures = !supervisor->exited && !supervisor->killed && supervisor->first;
        int64_t gap = measures ? supervisor->next_sample - g_get_monotonic_time() : USUAL_GAP;
        poll(events, G_N_ELEMENTS(events), (int)(MAX(gap, 0) / G_TIME_SPAN_MILLISECOND + 1));
        for (int index = 0; index < 2; index++)
            if (events[index].revents)
                read_output(supervisor, index);
        if (events[2].revents)
            read_reports(supervisor);
        supervisor->cancelled |= events[3].revents != 0;
        if (supervisor->exited || supervisor->killed || !supervisor->first)
            continue;
        measure(supervisor);
        if (supervisor->cancelled || supervisor->disk_full || supervisor->outcome->limit || is_crowded_out(supervisor))
            supervisor->killed = kill(supervisor->first, SIGKILL) == 0;
    }
    TEMP_FAILURE_RETRY(waitpid(launched->pid, NULL, 0));
    launched->pid = 0;
}

void outcome_clear(Outcome *outcome)
{
    g_clear_pointer(&outcome->limit, g_free);
}

void command_keep_output(int stream, const char *data, size_t size, void *streams)
{
    GString *kept = ((GString **)streams)[stream - 1];
    if (kept)
        g_string_append_len(kept, data, (gssize)size);
}

bool supervise(Launched *launched, const Command *command, Outcome *outcome, GError **error)
{
    g_autoptr(GString) reports = g_string_new(NULL);
    int64_t now = g_get_monotonic_time();
    Supervisor supervisor = {launched, command,           outcome,
                             reports,  .started_at = now, .next_disk_walk = now + G_USEC_PER_SEC / 2};
    MemoryClaim *claim = command->limits.claim;
    if (claim)
        memory_claim_begin(claim);
    plan_next_look(&supervisor, 0, 0);
    follow(&supervisor);
    if (claim)
        memory_claim_end(claim);
    if (supervisor.first && waitpid(supervisor.first, NULL, WNOHANG) == 0 && kill(supervisor.first, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(supervisor.first, NULL, 0));
    for (int index = 0; index < 2; index++)
        while (launched->output[index] >= 0)
            read_output(&supervisor, index);
    /* The kernel's limit on a file's size may have ended it between two walks. */
    supervisor.next_disk_walk = outcome->status ? 0 : INT64_MAX;
    measure_disk(&supervisor, g_get_monotonic_time());

    if (supervisor.cancelled)
        return fail(error, FARM_ERROR_CANCELLED, "cancelled");
    if (outcome->limit) {
        outcome->status = 128 + SIGKILL;
        return true;
    }
    if (is_crowded_out(&supervisor))
        return fail(error, FARM_ERROR_CONFLICT, "the worker's memory ran short");
    if (supervisor.disk_full)
        return fail(error, FARM_ERROR_DISK_FULL, "the worker's disk is full");
    return supervisor.exited || fail(error, FARM_ERROR_SYSTEM, "the sandbox was killed from outside");
}

bool supervise_dismissal(Launched *launched, GError **error)
{
    g_autoptr(GString) words = g_string_new(NULL);
    g_auto(Outcome) outcome = {0};
    /* The entry exits when its socket closes. */
    fd_close(&launched->socket);
    supervise(launched,
              &(Command){.limits = {10, GIB, 16, KIB, GIB, NULL},
                         .output = command_keep_output,
                         .context = (GString *[]){words, words}},
              &outcome, NULL);
    return fail(error, FARM_ERROR_SYSTEM, "the sandbox did not start: %s", g_strchomp(words->str));
}
