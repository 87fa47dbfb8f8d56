/* Chooses the next action for a worker's slot: fairly between keys, and within the worker's memory.
 * Any thread may call these. A Dispatch owns its answer. */
#pragma once

#include "server/db/actions.h"

typedef struct {
    const char *worker; /* its id */
    const char *kind;
    int64_t asked_at; /* when the worker sent the request, which shows that it was alive then */

    /* The answer. */
    GError *refusal;    /* the worker is not registered */
    bool silent;        /* it has not been heard from lately, and gets nothing */
    Action *grant;      /* as from actions_lease(), or NULL */
    int64_t farm_slots; /* of all workers with its toolchain */
    GPtrArray *topics;  /* on which to wait for work */
    GPtrArray *left;    /* those of them that still have some */
} Dispatch;

void dispatch_clear(Dispatch *dispatch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dispatch, dispatch_clear)

/* Within a transaction. It fails only where the database does. */
bool dispatch_run(Db *db, Dispatch *dispatch, GError **error);
