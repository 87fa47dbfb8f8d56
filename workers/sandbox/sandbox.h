/* Runs one command under bubblewrap: as a non-root user, with no network, and with only what is mounted for it.
 *
 * A Sandbox belongs to one thread, and copies its arguments. Mounts apply in the order that they are added.
 */
#pragma once

#include "common/base/latch.h"
#include "common/base/text.h"

#include <sys/types.h>

#define SANDBOX_USER "builder"
#define SANDBOX_HOST "accelfarm"

typedef struct Sandbox Sandbox;

/* Call once, before any thread starts. */
void sandbox_init_process(void);

/* Who sandboxes run as, seen from outside. */
uid_t sandbox_user(void);

/* Makes a file or folder that the worker created belong to the user that sandboxes run as. Follows no link. */
bool sandbox_give(int at, const char *name, GError **error);

/* Starts with /proc, /dev and the system of view.h. Borrows `hidden`, which no mount of this machine's files shows. */
Sandbox *sandbox_new(Words hidden);
/* The same, over a writable top folder. */
Sandbox *sandbox_new_in(const char *top, Words hidden);
void sandbox_free(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)

/* Show a path of this machine in its own place, read-only. sandbox_show() leaves one that the system's mounts hold. */
void sandbox_mount(Sandbox *sandbox, const char *root);
void sandbox_show(Sandbox *sandbox, const char *path);
void sandbox_bind(Sandbox *sandbox, const char *source, const char *destination, bool writable);
/* Any other option of bubblewrap's, with its arguments. */
void sandbox_option(Sandbox *sandbox, Words words);
void sandbox_set_variable(Sandbox *sandbox, const char *name, const char *value);
/* The default is 022. */
void sandbox_set_umask(Sandbox *sandbox, mode_t mask);

/* Mounts quick_realpath.c's library, before the sandbox starts; and has the command load it. */
void sandbox_offer_quick_realpath(Sandbox *sandbox);
void sandbox_use_quick_realpath(Sandbox *sandbox);

typedef enum {
    STDERR_PIPE,
    STDERR_MERGED, /* with stdout, in order */
    STDERR_TERMINAL,
} ErrorStream;

/* Sets the sandbox up ahead of its command; variables may still be set. sandbox_run() does this if it has not been
 * done. */
bool sandbox_start(Sandbox *sandbox, ErrorStream errors, GError **error);

typedef struct {
    int64_t seconds;
    int64_t memory;
    int64_t processes; /* threads count too */
    int64_t output;
    int64_t disk;
    const char *disk_folder; /* whose size `disk` bounds; may be NULL */
} Limits;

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
} Command;

typedef struct {
    int status;  /* as a shell would report it */
    char *limit; /* where a limit ended the command: a sentence that names it */
} Outcome;

void outcome_clear(Outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

/* Call once. Returns when every process in the sandbox is gone. It fails only where the command could not be run to its
 * end for a reason that is not its own. */
bool sandbox_run(Sandbox *sandbox, const Command *command, Outcome *outcome, GError **error);
/* Afterwards: whether any process read stdin, through whichever descriptor or call. */
bool sandbox_read_input(const Sandbox *sandbox);
