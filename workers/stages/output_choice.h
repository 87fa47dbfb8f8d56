/* Which files a job returns, by its `outputs` and `reports`. Paths are as in workspace.h. */
#pragma once

#include "workers/job/job.h"

typedef struct {
    char *path;
    const char *name;    /* the end of `path`, from $SRC, $BUILD or $PREFIX */
    bool may_list_tests; /* a report, or XML that a job with a test wrote */
} Chosen;

typedef enum {
    CHOOSE_ALL,         /* for a job that succeeded: each glob of `outputs` must match */
    CHOOSE_WHAT_EXISTS, /* of the outputs and the reports */
    CHOOSE_REPORTS,
} ChoiceScope;

/* A tree of Chosen by path, which the caller owns. */
GTree *output_choice(const Job *job, ChoiceScope scope, GError **error);
