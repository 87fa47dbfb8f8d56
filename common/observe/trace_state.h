/* What trace.c and trace_adoption.c gather during a run, and trace_observation.c turns into an observation. */
#pragma once

#include "common/observe/trace.h"

/* What the run itself has left at a path. */
typedef struct {
    enum {
        OWN_FILE,
        OWN_FOLDER,
        OWN_LINK,
        OWN_NOTHING
    } kind;
    char target[];
} Own;

typedef enum {
    USED_PROBE = 1,
    USED_READ = 2,
    USED_LIST = 4,
    USED_RUN = 8,
    USED_LOAD = 16,
} Used;

struct Trace {
    UnitFs *fs;
    const UnitCommand *command;
    GStrv search_path;
    GHashTable *used;     /* Node to Used */
    GHashTable *own;      /* path to Own */
    GHashTable *repeats;  /* accesses that would add nothing if they came again */
    GHashTable *programs; /* paths found on PATH */
    GHashTable *lacking;  /* paths that were not found there */
    GHashTable *unlinked; /* paths whose file was removed, or moved away or over */
    GHashTable *climbed;  /* the caller's folders that a path left through ".." */
    GStringChunk *strings;
    GPtrArray *sandbox_folders;
    GPtrArray *moved; /* where folders have been moved to */
    const char *tmp;
    bool has_links;
    TraceFindings found;
};
