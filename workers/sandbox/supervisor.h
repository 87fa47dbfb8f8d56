/* Follows a launched sandbox to its end: passes on its output, and holds it to its limits. Other folders
 * use only its types, through sandbox.h. */
#pragma once

#include "common/base/latch.h"
#include "workers/sandbox/launch.h"
#include "workers/sandbox/memory_guard.h"

#define MAX_MORE_PROCESSES 8192

typedef struct {
    int64_t seconds;
    int64_t memory;
    int64_t processes; /* threads count too */
    int64_t output;
    int64_t disk;
    const char *disk_folder; /* whose size `disk` bounds; may be NULL */
    MemoryClaim *claim;      /* may be NULL. Where the guard stops the sandbox, it fails with FARM_ERROR_CONFLICT */
    /* May be NULL. Processes on top of the others, up to MAX_MORE_PROCESSES. */
    const _Atomic int64_t *more_processes;
} Limits;

/* Lets the worker serve a port of the sandbox's own loopback. `start` takes over the sockets of entry.h, before the
 * command has done anything with that port. */
typedef struct {
    int port; /* 0 for none */
    void (*start)(const int *sockets, size_t count, void *context);
    void *context;
} Service;

typedef struct {
    Words argv;
    const char *directory;
    Limits limits;
    const Latch *cancel;
    /* Gets what the command prints, with 1 or 2 as `stream`. */
    void (*output)(int stream, const char *data, size_t size, void *context);
    void *context;
    ErrorStream errors;
    GBytes *input; /* stdin; may be NULL */
    /* A seccomp program that stops system calls, or NULL; and who takes over its listener, before the command starts.
     */
    GBytes *traps;
    void (*listen)(int listener, void *context);
    Service service;
} Command;

typedef struct {
    int status;  /* as a shell would report it */
    char *limit; /* where a limit ended the command: a sentence that names it */
} Outcome;

void outcome_clear(Outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

/* For a Command's `output`. `streams` is two GString, for stdout and stderr; what has a NULL one is dropped. */
void command_keep_output(int stream, const char *data, size_t size, void *streams);

/* Reaps the processes. Descriptors that reach their end are closed; the caller closes the rest. */
bool supervise(Launched *launched, const Command *command, Outcome *outcome, GError **error);

/* Ends and reaps a sandbox that has no command. Returns false, with what it printed as the reason why it did not start.
 */
bool supervise_dismissal(Launched *launched, GError **error);
