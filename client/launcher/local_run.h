/* One run of the caller's compiler on this machine, under the observer. Its result never leaves the machine. */
#pragma once

#include "client/launcher/launch.h"

typedef struct {
    int status;          /* as from wait() */
    GString *streams[2]; /* which nobody has seen yet */
    bool needs_repeat;   /* it was disturbed by being observed, and has to run bare */
    Record *record;      /* in the local store, with its outputs unless it is uncached; or NULL */
} LocalRun;

/* Runs the launch's command with `more` words, which the record's command lacks. The compiler writes its own outputs.
 * Fails with FARM_ERROR_FORBIDDEN where this machine forbids observing. The caller owns the result. */
LocalRun *local_run_new(const Launch *launch, Words more, GError **error);
void local_run_free(LocalRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalRun, local_run_free)
