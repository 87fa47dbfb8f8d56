/* Whether a run's result may be kept. It looks for what watching files cannot see: the clock and the CPU. */
#pragma once

#include "workers/unit/trace.h"
#include "workers/unit/unit_root.h"

typedef struct {
    const Task *task;
    const UnitFs *fs;
    const UnitRoot *root;
    const Trace *trace;
    const GArray *seen;
    const json_t *result;
    GString *const *streams; /* stdout and stderr */
    bool wanted_input;       /* it read stdin, and was given none */
    int64_t started_at;      /* by the wall clock */
    int64_t ended_at;
} Run;

/* NULL if it may be kept; otherwise the reason: stdin, root, cpu, unobserved, failed, clock or random. */
const char *verdict_on(const Run *run);
