/* Runs one pass of a compile as a unit of its own, anywhere on the farm, and puts its outputs where the driver expects
 * them. Its temporary files travel under fixed names, so that it hits whatever else the driver does. Any thread may
 * call this. */
#pragma once

#include "common/observe/trace.h"
#include "workers/farm/task.h"

/* The compile that passes belong to. */
typedef struct {
    const Task *task;
    const UnitRequest *request;
    bool shows_sources; /* its passes are likely to look at them */
    GMutex lock;        /* for the rest, which its observer uses too */
    UnitFs *fs;
    Trace *trace;
    int root;            /* its workspace */
    GHashTable *records; /* of its passes so far, by their commands' keys */
    int64_t runs;        /* how many of those were no hits */
} PassDriver;

typedef struct {
    const char *program, *directory;
    Words argv, variables;
    /* The answer. The caller gives the strings. */
    int status;
    GString *streams[2];
} PassCall;

/* Fails with FARM_ERROR_INVALID where it does more than a pass may, so that the compile has to run whole. */
bool pass_run(PassDriver *driver, Api *api, PassCall *call, GError **error);
