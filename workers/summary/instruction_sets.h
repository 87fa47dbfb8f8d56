/* The highest instruction set that each artifact really holds, from objdump in a sandbox of its own. */
#pragma once

#include "workers/job/job.h"

/* `summaries` has, by the file's path in the workspace as from json_from_bytes(), a summary to add "instruction_set"
 * to. `digests` has each file's digest by the same key. A file that objdump cannot read, or that it does not reach in
 * time, gets none. */
bool instruction_sets_add(const Job *job, json_t *summaries, const json_t *digests, GError **error);
