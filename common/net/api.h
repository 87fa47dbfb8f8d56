/* Calls to a farm, signed or with the config's token, over one kept-open connection.
 *
 * api.c implements this with libcurl. The launcher links client/launcher/relayed_api.c in its place.
 * An Api belongs to one thread at a time. A problem document from the farm comes back as the GError that caused it.
 */
#pragma once

#include "common/base/latch.h"
#include "common/net/config.h"

typedef struct Api Api;

/* Borrows `config` and `cancel`, which may be NULL. Setting `cancel` ends any call with FARM_ERROR_CANCELLED. */
Api *api_new(const Config *config, const Latch *cancel);
void api_free(Api *api);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Api, api_free)

/* One like it, for another thread. */
Api *api_clone(const Api *api);

void api_set_cancel(Api *api, const Latch *cancel);

/* What it was given. The launcher's implementation lacks these two. */
const Config *api_config(const Api *api);
const Latch *api_cancel(const Api *api);

/* Makes calls try again for this long while the farm is unreachable. The default is 0. */
void api_set_patience(Api *api, int seconds);

typedef struct {
    const char *method;
    const char *target; /* path and query, encoded */
    const char *media_type;
    GBytes *body;
    /* The body, where it is too large for memory. */
    const Digest *file_digest;
    int file;
    int64_t file_size;
    /* Takes a successful reply piece by piece. A call with a sink is not tried again once the sink has been called. */
    bool (*sink)(const void *data, size_t size, void *context, GError **error);
    void *context;
    /* How long the farm may take before it starts to answer, beyond the usual. */
    int wait_seconds;
    bool impatient; /* gives up sooner on a farm that is silent */
    /* The launcher's implementation has neither of these. */
    Words headers;  /* more of them, as "Name: value" */
    bool forwarded; /* someone else's request: it gets no credentials, and a reply of any status is a success */
} ApiCall;

/* The reply's body, which is empty if it went to a sink. The caller owns it. */
GBytes *api_call(Api *api, const ApiCall *call, GError **error);

long api_reply_status(const Api *api);

/* A header of the last reply, or NULL. It lasts until the next call. */
const char *api_reply_header(Api *api, const char *name);

/* JSON out and back; `body` may be NULL. The caller owns the result. */
json_t *api_json(Api *api, const char *method, const char *target, const json_t *body, GError **error);
json_t *api_json_waiting(Api *api, const char *method, const char *target, const json_t *body, int wait_seconds,
                         GError **error);
/* For what api_call() gave, which may be NULL. */
json_t *api_parse_reply(GBytes *reply, const char *target, GError **error);
