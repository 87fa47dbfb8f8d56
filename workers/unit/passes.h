/* Takes the slow programs of a compile out of its sandbox: accelfarm-entry stands in their places, and each call of one
 * becomes a unit. The compiler still drives. A Passes belongs to the slot of that compile. */
#pragma once

#include "workers/unit/pass.h"

typedef struct Passes Passes;

/* NULL for a command that has none, and runs whole. Borrows its arguments, for as long as it takes to run the command
 * once or again. The caller owns the result. */
Passes *passes_new(const Task *task, const UnitRequest *request, const UnitFs *fs);
void passes_free(Passes *passes);

/* Before a run: prepares its sandbox, and gives the words to run, as a text list that the caller owns. `root` is the
 * workspace. Until passes_finish(), the trace must hear of accesses through passes_note(). */
GPtrArray *passes_start(Passes *passes, Sandbox *sandbox, UnitFs *fs, Trace *trace, int root, GError **error);
void passes_note(const Access *access, void *context);

typedef enum {
    PASSES_DONE,
    PASSES_AGAIN, /* the passes ran side by side, so their messages may be in another order than the compiler's own */
    PASSES_WHOLE, /* one of them could not be a unit */
} PassesVerdict;

/* Once the sandbox is gone. With PASSES_DONE, `streams` are then as the compiler's own. */
PassesVerdict passes_finish(Passes *passes, int status, GString *const streams[2]);
/* Sets a result's `passes` and `pass_runs`. */
void passes_describe(const Passes *passes, UnitResult *result);
