/* One HTTP request, as a route's handler sees it.
 *
 * A handler runs on a pool thread and may block. It replies and returns true, or returns false with an error that
 * becomes the reply. A handler that returns true without replying, after request_watch(), runs again on the next
 * change.
 */
#pragma once

#include "common/net/signature.h"
#include "server/activity/activity.h"
#include "server/auth/identity.h"
#include "server/auth/nonces.h"
#include "server/auth/role.h"
#include "server/ci_cache/archives.h"
#include "server/db/lookup_cache.h"
#include "server/http/waiters.h"
#include "server/queue/queue.h"
#include "server/sources/access.h"
#include "server/upkeep/janitor.h"
#include "server/upkeep/portable.h"

#include <microhttpd.h>

#define BYTES_TYPE "application/octet-stream"

typedef struct Request Request;

/* The parts of the daemon that handlers reach. It is filled in before the server starts. */
typedef struct {
    Db *db;
    const Storage *storage;
    const Queue *queue;
    const Identity *identity;
    LookupCache *lookups;
    Nonces *nonces;
    Activity *activity;
    Archives *archives;
    Access *access;
    Janitor *janitor;
    Portable *portable;
    bool (*reply_problem_page)(Request *request, unsigned status, const char *detail);
    _Atomic bool is_changing; /* the local worker is starting or stopping; this alone is written later */
} Services;

typedef struct {
    const char *method;
    const char *pattern; /* "{}" stands for one segment, which becomes the request's subject, and a final "{*}" for any
                            number */
    Role roles;
    int64_t max_body;
    bool (*handle)(Request *request, GError **error);
    /* Optional. Runs first, on an I/O thread, and says whether it could reply without blocking. */
    bool (*hurry)(Request *request);
    /* Optional. Sees an admitted request with its reply, perhaps on an I/O thread, to count it or to log it. */
    void (*note)(const Request *request);
} Route;

struct Request {
    const Services *services;
    Db *db; /* as in `services`: nearly every handler needs these two */
    const Storage *storage;
    const Route *route;
    char *subject;
    HttpMessage message;
    char id[17]; /* for the log, and for the caller to quote */

    /* Who sent it, and parts of that key. */
    Key *key;
    const char *namespace;
    const char *public_key;
    Role role;
    bool by_cookie;

    /* For the files of this folder. */
    struct MHD_Connection *connection;
    Waiters *waiters;
    Waiter waiter;
    int64_t arrived_at;
    int64_t declared_size; /* -1 for a body in chunks */
    Digest signed_digest;
    GString *body;
    TempFile *spool; /* takes the place of `body` for a large one */
    int64_t spooled; /* its bytes, and whom they count against */
    char *party;
    unsigned status;
    GError *problem; /* what a failure's reply stands for */
    struct MHD_Response *response;
};

/* `name` is in lower case. NULL where there is none. */
const char *request_header(const Request *request, const char *name);

/* A query parameter, or NULL. */
const char *request_parameter(const Request *request, const char *name);
/* Leaves `*value` alone where the parameter is absent. */
bool request_number(const Request *request, const char *name, int64_t most, int64_t *value, GError **error);

/* The caller owns these. request_json() wants an object. */
GBytes *request_body(Request *request, GError **error);
json_t *request_json(Request *request, GError **error);
/* The same for a part of the body, or for NULL after a failure. */
json_t *request_parse(const Request *request, GBytes *body, GError **error);
/* The body as a file that the request owns, from its start; or -1. */
int request_body_file(Request *request, GError **error);
/* Puts the body in the farm's store, if it has that digest. */
bool request_store_body(Request *request, const Digest *expected, GError **error);

/* Where the sender stands in the CI cache. It borrows from the request. */
CacheUser request_cache_user(const Request *request);
/* The scope that the sender's blobs outside the CI cache count against. */
const char *request_blob_scope(const Request *request);

/* Starts to watch `topic`, and says whether the request's `wait` parameter leaves time to do so.
 * Call it before reading what the topic is about. */
bool request_watch(Request *request, const char *topic);

/* These take over their last argument, and return true. reply_json() returns false for NULL, to pass on a failure. */
bool reply_json(Request *request, unsigned status, json_t *body);
bool reply_bytes(Request *request, unsigned status, const char *media_type, GBytes *body);
bool reply_text(Request *request, unsigned status, const char *media_type, char *body);
bool reply_with(Request *request, unsigned status, const char *media_type, struct MHD_Response *response);
/* A problem document; for a browser that opens a page, a page. */
void reply_problem(Request *request, const GError *error);
/* After one of the above. */
void reply_header(Request *request, const char *name, const char *value);

/* Once it has its reply. A miss, a call for blobs and a peer that stops waiting are only how the protocols work. */
bool request_has_failed(const Request *request);
