/* HTTP calls to a git host, which reach only allowed addresses, redirects included. */
#pragma once

#include "server/sources/access.h"

typedef struct {
    const char *url;
    const json_t *headers; /* an object of those that the first address needs; may be NULL */
    const char *body;      /* makes it a POST of Git LFS's JSON; may be NULL */
    int64_t limit;
    TempFile *file; /* takes the reply, unless it is NULL; then `text` does */
    GString *text;
} WebCall;

/* Gives the normal address that answered, without its query. The caller owns it. */
char *web_call(const Visit *visit, const WebCall *call, GError **error);
