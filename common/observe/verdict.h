/* Whether a run's result may be kept. It looks for what watching files cannot see: the clock and the CPU. */
#pragma once

#include "common/observe/trace.h"

typedef struct {
    const UnitRequest *request;
    const UnitResult *result;
    const UnitFs *fs;
    const Trace *trace;
    const GArray *seen;
    int top;                 /* the folder that the outputs' paths start from */
    GString *const *streams; /* stdout and stderr */
    Words toolchain_files;   /* its programs and their libraries */
    bool wanted_input;       /* it read stdin, and was given none */
    int64_t started_at;      /* by the wall clock */
    int64_t ended_at;
} Run;

/* NULL if it may be kept; otherwise the reason: stdin, cpu, unobserved, failed, clock or random. */
const char *verdict_on(const Run *run);

/* Whether it asked for the hardware that it ran on. In a live file system, verdict_on() leaves that to its caller. */
bool verdict_is_native(const Run *run);
