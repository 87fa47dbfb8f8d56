/* Puts a job's artifacts in the output folder, once the farm's signature and their digests have been checked. */
#pragma once

#include "client/build/display.h"
#include "common/content/digest_memo.h"
#include "common/net/api.h"

#define DEFAULT_OUT "accelfarm-out"
/* One of these lies beside a job's folder, and lists what the job put there. */
#define PROVENANCE_SUFFIX ".provenance.json"
#define FAILURE_SUFFIX ".failed.json"

typedef struct {
    Api *api;
    const Config *config;
    DigestMemo *memo;
    const char *out;
    /* What was asked for, where the caller knows; the signed result must be for the same. */
    const json_t *source;
    const json_t *settings;
    const char *folder; /* the caller's sources; NULL for the current folder */
} Installer;

/* Writes what a finished job returned to OUT/NAME/, and tells `row` of its tests. Files that are already right are left
 * alone, and those of an earlier build that this one lacks are removed unless they were edited. The files of a job that
 * failed are not signed, so only their paths and digests are checked. Where the farm has lost or damaged an artifact,
 * fails with FARM_ERROR_INCOMPLETE, and another build mends that. */
bool install_results(const Installer *installer, const json_t *job, DisplayRow *row, GError **error);
