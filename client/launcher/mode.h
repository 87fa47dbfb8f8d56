/* The four ways in which the launcher is called. One is chosen at the start, and the rest asks only what it says. */
#pragma once

#include <stdbool.h>

/* What the farm may read and write on this machine. */
typedef enum {
    REACH_PROJECT, /* the project, and the outputs that the command names */
    REACH_FOLDER,  /* all below the current folder but .git */
    REACH_ALL,
} Reach;

/* Which of the farm's toolchains will do. */
typedef enum {
    MATCH_FILES, /* the one with the local compiler's very files; all that a run used of it is compared here too */
    MATCH_TOOL,
    MATCH_TARGET,
    MATCH_STATE, /* the only one on offer, which is the job's */
} Match;

typedef struct {
    Reach reach;
    Match match;
    bool is_compiler;     /* its traits apply, and its includes are worth a guess */
    bool has_worker;      /* calls and reports go to a job's worker, and nothing is kept here */
    bool stamps_depfiles; /* they name headers that exist only on the farm */
} Mode;

extern const Mode mode_local_compiler, mode_farm_compiler, mode_in_job, mode_run;
