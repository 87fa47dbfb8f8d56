/* Puts a job's artifacts in the output folder, once the farm's signature and their digests have been checked. */
#pragma once

#include "client/build/display.h"
#include "common/content/digest_memo.h"
#include "common/net/api.h"

#define DEFAULT_OUT "accelfarm-out"

typedef struct {
    Api *api;
    const Config *config;
    DigestMemo *memo;
    const char *out;
    /* What was asked for, where the caller knows; the signed result must be for the same. */
    const json_t *source;
    const json_t *settings;
} Installer;

/* Writes OUT/NAME/ and OUT/NAME.provenance.json. Files that are already right are left alone, and those of an earlier
 * build that this one lacks are removed unless they were edited. Where the farm has lost or damaged an artifact, fails
 * with FARM_ERROR_INCOMPLETE, and another build mends that. */
bool install_artifacts(const Installer *installer, const json_t *job, GError **error);

/* Installs what a finished job returned, whether or not it succeeded, and tells `row` of its tests. */
bool install_results(const Installer *installer, const json_t *job, DisplayRow *row, GError **error);

/* Prints where each artifact is on stdout, and what it holds: beside that on a terminal, and otherwise on stderr. */
void install_print(const char *out, const json_t *job);
