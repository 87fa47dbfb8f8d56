/* How a job's ninja offers a step to the worker, before it starts a shell for it. That is a call on the job's socket,
 * as in common/net/wire.h. Its body is NUL-terminated strings: STEP_WAITS or nothing, the shell's command, the folder,
 * and the variables.
 *
 * The reply is an int64_t. It is STEP_DONE if the worker has written all that the step would have, which ends with
 * status 0 and prints nothing. Otherwise it is the microseconds that the compile last took, or 0. */
#pragma once

#define STEP_ROUTE "/job/step"
/* The step could not start at once, so its length is worth a question to the farm. */
#define STEP_WAITS "waits"
#define STEP_DONE (-1)
/* Projects put this before their compilers wherever they find it. */
#define STEP_CCACHE "ccache"
