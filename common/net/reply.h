/* Reads the farm's answers about units and leases, which are a line of JSON and then a batch of blobs. */
#pragma once

#include "common/base/shape.h"
#include "common/content/store.h"
#include "common/net/api.h"

/* A record's digest, with the farm's signature. */
typedef struct {
    Digest record;
    char *signature;
} Vouched;

/* The state of a hit whose outputs a job's worker has written itself. */
#define REPLY_DELIVERED "delivered"

typedef struct {
    char *id, *state, *message; /* of a unit that was submitted; a state of "full" says that it was not taken */
    int64_t slots;              /* of all workers with its toolchain, where the farm has looked */
    GPtrArray *records;         /* of Vouched, the newest first */
    GPtrArray *kin;             /* of Vouched: those of commands that differ in ways that may not matter */
    Vouched *earlier;           /* where there are none: an earlier run of the same source */
    GStrv hints;                /* in a job, in place of that: paths that it read */
    char *streams[2];           /* of one that was delivered */
    bool no_cache;              /* the job's compiles are all to run again */
} UnitReply;

extern const Shape unit_reply_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UnitReply, shape_unref)

/* Makes `call`, which has no sink, and gives the line. The blobs land in `store`, and their digests in `stored`, a text
 * list. Those that did not arrive whole are no failure: they can be asked for again. The caller owns the result. */
UnitReply *reply_receive(Api *api, const ApiCall *call, Store *store, GPtrArray *stored, GError **error);
json_t *reply_receive_json(Api *api, const ApiCall *call, Store *store, GPtrArray *stored, GError **error);
