/* What a user may have meant by `outputs` that match nothing. */
#pragma once

#include "workers/job/job.h"

/* ". The build made '$BUILD/libz.a', ..." with its first libraries and programs, or else objects; "" where there are
 * none. `sources` is from workspace.h. The caller owns the result. */
char *built_files_sentence(const Job *job, GHashTable *sources);
