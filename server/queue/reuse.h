/* Finds the kept results that may answer a job. Any thread may call these. */
#pragma once

#include "server/db/actions.h"
#include "server/queue/queue.h"

/* One job's search. The caller sets the first four. */
typedef struct {
    const Digest *key;
    FetchCheck check;
    const GPtrArray *offers; /* that the job may go to; NULL while there are none */
    bool is_testable;
    Action *hit;
    json_t *earlier;  /* for the worker: results that hold if its system has what they used. NULL for none */
    bool outdated;    /* a result was passed over for what it fetched */
    bool has_fetched; /* one of `earlier` fetched something */
} Search;

void search_clear(Search *search);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

/* Among the results of this very request. */
bool reuse_find_equal(const Queue *queue, Search *search, GError **error);

/* Among those of requests that differ only in their trees. `*listing` is that of the request's tree, and is read if it
 * is NULL and is needed. */
bool reuse_find_similar(const Queue *queue, Search *search, GPtrArray **listing, GError **error);

/* What such requests have in common. */
Digest reuse_family_of(const json_t *request);
