/* How a job's ninja offers a step to the worker, before it starts a shell for it. That is a call on the job's socket,
 * as in common/net/wire.h. Its body is NUL-terminated strings: the shell's command, the folder, and the variables. The
 * reply is empty, unless the worker has written all that the step would have, which ends with status 0 and prints
 * nothing. */
#pragma once

#define STEP_ROUTE "/job/step"
