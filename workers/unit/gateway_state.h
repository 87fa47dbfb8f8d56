/* What the files of the gateway share. Nothing else includes this. */
#pragma once

#include "common/net/relay.h"
#include "common/net/reply.h"
#include "workers/unit/gateway.h"

struct Gateway {
    const GatewayJob *job;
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
    json_int_t pass_runs, pass_hits;
    json_int_t microseconds_saved;
    int64_t uploaded;
    bool needs_twin; /* a unit has used a file that is not the same here, so only an equal worker will do */
};

/* These answer a launcher's call, whose target already names the job's lease. */
bool gateway_look_up(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
bool gateway_await_unit(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
bool gateway_pass_unit(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
bool gateway_find_hit(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
bool gateway_take_step(Gateway *gateway, Api *api, const ApiCall *call, GError **error);
bool gateway_take_report(Gateway *gateway, Api *api, const ApiCall *call, GError **error);

/* The lineage that the farm knows. All jobs build at one path, so only its name tells one project's main.c from
 * another's. */
Digest gateway_lineage(const Gateway *gateway, const char *lineage);

/* Notes that the job has a record's outputs. `shown` is the record, or what stands for it. */
void gateway_give(Gateway *gateway, const Record *record, const Record *shown);
/* What a command is remembered under. It takes "named" out of the command. */
Digest gateway_memo_key(const Gateway *gateway, json_t *command);
/* Delivers a record that holds and asks for nothing unusual, and gives the answer for the launcher; or else NULL. The
 * caller owns that. */
UnitReply *gateway_deliver(Gateway *gateway, const Record *record);
/* The same for the last record that the worker has given for a command. */
UnitReply *gateway_deliver_remembered(Gateway *gateway, json_t *command, bool must_be_silent);
/* Both are only for callers whose surroundings are a unit's. `digest` starts with that of a PATH. */
bool gateway_is_called_plainly(const Gateway *gateway, const ApiCall *call);
bool gateway_is_usual_path(const Gateway *gateway, const char *digest);

/* Takes over `answer`, and sends it as one line. */
bool gateway_answer(const ApiCall *call, json_t *answer, GError **error);

/* What the job may see of a record whose command or headers define macros otherwise than its own, or NULL. `own` has a
 * token for each macro in its command. The caller owns the result. */
Record *gateway_disguise(const Gateway *gateway, Api *api, const Record *record, const char *own);
