/* Follows a launched sandbox to its end: passes on its output, and holds it to its limits. For the files of this
 * folder. */
#pragma once

#include "workers/sandbox/launch.h"
#include "workers/sandbox/sandbox.h"

/* Reaps the processes. Descriptors that reach their end are closed; the caller closes the rest. */
bool supervise(Launched *launched, const Command *command, Outcome *outcome, GError **error);

/* Ends and reaps a sandbox that has no command. Returns false, with what it printed as the reason why it did not start.
 */
bool supervise_dismissal(Launched *launched, GError **error);
