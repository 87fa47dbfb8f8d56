/* What a launcher does when the farm cannot give the result: it runs the local compiler, and keeps that result here. */
#pragma once

#include "client/launcher/launch.h"

#define EXIT_LAUNCHER 125

/* The counter for a result that only this machine can give. */
#define FALLBACK_LOCAL "local"
/* These two count nothing: there is no farm; and the farm's run has been counted, and the local compiler has the last
 * word. */
#define FALLBACK_ALONE "alone"
#define FALLBACK_REPEAT "repeat"

/* Gives the local compiler's status, or becomes it; and says why once, if somebody can mend that. Where there is none,
 * or ACCELFARM_FALLBACK forbids it, prints the cause and returns EXIT_LAUNCHER. `kind` is the reason's counter, or NULL
 * to go by the error. `earlier` is for the report, and may be NULL. */
int fallback(Launch *launch, const char *kind, const GError *cause, const Record *earlier);

/* Becomes the local compiler without a word. Returns only if that fails. */
int fallback_exec(const Invocation *invocation);
