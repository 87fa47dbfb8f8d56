/* Runs one command under bubblewrap: as a non-root user, with no network, and with only what is mounted for it.
 *
 * A Sandbox belongs to one thread, and copies its arguments. Mounts apply in the order that they are added.
 */
#pragma once

#include "workers/sandbox/supervisor.h"
#include "workers/sandbox/system.h"

#define SANDBOX_USER "builder"
#define SANDBOX_HOST "accelfarm"

typedef struct Sandbox Sandbox;

/* Starts with /proc, /dev and the system of view.h. Borrows `hidden`, which no mount of this machine's files shows. */
Sandbox *sandbox_new(Words hidden);
/* The same, over a writable `top` folder unless that is NULL; and with a `system` in place of this machine's, unless
 * that is. It borrows that too. */
Sandbox *sandbox_new_on(const char *top, const System *system, Words hidden);
void sandbox_free(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)

/* Show a path of the system in its own place, read-only. sandbox_show() leaves one that the system's mounts hold. */
void sandbox_mount(Sandbox *sandbox, const char *root);
void sandbox_show(Sandbox *sandbox, const char *path);
void sandbox_bind(Sandbox *sandbox, const char *source, const char *destination, bool writable);
/* Any other option of bubblewrap's, with its arguments. */
void sandbox_option(Sandbox *sandbox, Words words);
void sandbox_set_variable(Sandbox *sandbox, const char *name, const char *value);
/* Each is NAME=VALUE. */
void sandbox_set_variables(Sandbox *sandbox, Words settings);
/* The default is 022. */
void sandbox_set_umask(Sandbox *sandbox, mode_t mask);

/* Mounts quick_realpath.c's library, before the sandbox starts; and has the command load it. */
void sandbox_offer_quick_realpath(Sandbox *sandbox);
void sandbox_use_quick_realpath(Sandbox *sandbox);

/* Sets the sandbox up ahead of its command; variables may still be set. sandbox_run() does this if it has not been
 * done. */
bool sandbox_start(Sandbox *sandbox, ErrorStream errors, GError **error);

/* Call once. Returns when every process in the sandbox is gone. It fails only where the command could not be run to its
 * end for a reason that is not its own. */
bool sandbox_run(Sandbox *sandbox, const Command *command, Outcome *outcome, GError **error);
/* Afterwards: whether any process read stdin, through whichever descriptor or call. */
bool sandbox_read_input(const Sandbox *sandbox);
