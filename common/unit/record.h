/* One run of a unit, as a blob: a line with its command, a line with its result, and its observation.
 *
 * The command is canonical JSON, whose digest is the key that the record is kept under:
 *   argv, directory, env   as the sandbox had them
 *   named                  digests of files that the command names, so that branches do not crowd each other out
 *   stdin                  a digest, where it is read
 *   timed, exact           whether file times matter; whether it matters what the outputs were before
 * The result has status, microseconds, toolchain, terminal, stdout and stderr (digests, unless empty), outputs (as in
 * artifact.h, from "/"), folders (made) and removed; and "uncached" with the reason, where it may not be kept.
 */
#pragma once

#include "common/json.h"
#include "common/key.h"
#include "common/store.h"
#include "common/unit/observation.h"

typedef struct {
    Digest digest;
    GBytes *bytes;
    const char *command; /* not terminated */
    size_t command_length;
    json_t *result;
    GArray *seen;
} Record;

/* The caller owns what these return. */
GBytes *record_encode(const json_t *command, const json_t *result, GArray *seen);
Record *record_load(Store *store, const Digest *digest, GError **error);
void record_free(Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_free)

/* The digests that a result needs, borrowed from it. */
GPtrArray *record_blobs(const json_t *result);

/* What the farm signs to vouch for a record. */
GString *record_signed_text(const char *digest);

/* Whether a record's command comes from `accelfarm run`: no compiler's is both timed and exact. */
bool record_command_is_run(const json_t *command);
