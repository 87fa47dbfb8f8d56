/* One run of a unit, as a blob: a line with its command, a line with its result, and its observation.
 *
 * The command is canonical JSON, whose digest is the key that the record is kept under:
 *   argv, directory, env   as the sandbox had them
 *   named                  digests of files that the command names, so that branches do not crowd each other out
 *   stdin                  a digest, where it is read
 *   timed, exact           whether file times matter; whether modes do, and what the outputs were before
 *   umask                  with exact
 *   links                  for each input that is a hard link of another, the first path of their group
 * The result has status, microseconds, toolchain, terminal, stdout and stderr (digests, unless empty), outputs (as in
 * artifact.h, from "/"), folders (made) and removed; "programs", the caller's files that ran as code; and "uncached"
 * with the reason, where it may not be kept. With a umask it also has folder_modes, and an output has its mode, and
 * in_place or same_as where it is the old file written anew, or a hard link of another.
 */
#pragma once

#include "common/attest/key.h"
#include "common/base/json.h"
#include "common/content/store.h"
#include "common/observe/observation.h"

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
json_t *record_command(const Record *record);
void record_free(Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_free)

/* The digests that a result needs, borrowed from it. */
GPtrArray *record_blobs(const json_t *result);

/* The digests that a request to run a unit needs, borrowed from it. One that is no string is NULL. */
GPtrArray *record_request_blobs(const json_t *request);

/* What the farm signs to vouch for a record. */
GString *record_signed_text(const char *digest);

/* Whether a record's command comes from `accelfarm run`. A compiler's that is both timed and exact says "compiler". */
bool record_command_is_run(const json_t *command);
