/* What a launcher does when the farm cannot give the result. */
#pragma once

#include "client/launcher/launch.h"

#define EXIT_LAUNCHER 125

/* The counter for a result that only this machine can give. Nobody has anything to mend, so it is not announced. */
#define FALLBACK_LOCAL "local"

/* Becomes the local compiler, and says why once. Where there is none, or ACCELFARM_FALLBACK forbids it, prints the
 * cause and returns EXIT_LAUNCHER. `kind` is the reason's counter, or NULL to go by the error. Frees the launch's
 * cache. */
int fallback(Launch *launch, const char *kind, const GError *cause);

/* Becomes the local compiler without a word. Returns only if that fails. */
int fallback_exec(const Invocation *invocation);
