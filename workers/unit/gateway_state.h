/* What gateway.c and gateway_results.c share. Nothing else includes this. */
#pragma once

#include "common/net/relay.h"
#include "workers/unit/gateway.h"

struct Gateway {
    const Task *task;
    JobBlobs *blobs;
    JobWatch *watch;
    Relay *relay;
    GMutex lock;         /* for the rest */
    GHashTable *units;   /* the ids of those that it submitted */
    GHashTable *records; /* the digests of those that it was given */
    GHashTable *nearest; /* by a command's key: the digests of the records that may explain a miss, with spaces */
    json_t *misses;
    json_int_t compiled;
    json_int_t cached;
    json_int_t microseconds_saved;
    int64_t uploaded;
    bool needs_twin; /* a unit has used a file that is not the same here, so only an equal worker will do */
    bool no_cache;   /* the job was submitted with --no-cache */
};

/* These answer a launcher's call, whose target already names the job's lease. */
bool gateway_look_up(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
bool gateway_await_unit(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
bool gateway_take_report(Gateway *gateway, Api *api, const ApiCall *call, GError **error);

/* Takes over `answer`, and sends it as one line. */
bool gateway_answer(const ApiCall *call, json_t *answer, GError **error);

/* What the job may see of a record whose command or headers define macros otherwise than its own, or NULL. `own` has a
 * token for each macro in its command. The caller owns the result. */
Record *gateway_disguise(const Gateway *gateway, Api *api, const Record *record, const char *own);
