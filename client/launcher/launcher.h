/* Runs one command through the caches and the farm, as if it had run here. */
#pragma once

#include "client/launcher/launch.h"

/* For `accelfarm run`; see launch.h. */
typedef struct {
    const char *target;
    const GPtrArray *listing;
    bool no_cache;
} RunSettings;

/* In a job only compiles are units. Its links and its probes of the compiler gain nothing from travelling. */
bool launcher_stays_in_job(const CommandLine *line);

/* Gives the command's exit status, or 125 for a failure of the farm. It may instead become the local compiler.
 * `mode` is as for invocation_new(), and `settings` is NULL unless that is mode_run. */
int launcher_run(Words argv, const Mode *mode, const RunSettings *settings);
