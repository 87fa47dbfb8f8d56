/* Reads from web servers and from file:// addresses. It reaches only allowed addresses, redirects included. */
#pragma once

#include "server/sources/access.h"

typedef struct {
    RuleKind kind;
    const char *url;
    const json_t *headers; /* an object of those that the first address needs; may be NULL */
    const char *body;      /* makes it a POST of Git LFS's JSON; may be NULL */
    int64_t limit;
    TempFile *file; /* takes the reply, unless it is NULL; then `text` does */
    GString *text;
} WebCall;

/* Gives the normal address that answered, without its query. The caller owns it. Waits while the server says that it
 * is busy. Under RULE_URL, a file that the server lacks is FARM_ERROR_NOT_FOUND. */
char *web_call(const Visit *visit, const WebCall *call, GError **error);

/* The same for a file of this machine, whatever the call's `url` and the rules are. */
bool web_copy_file(const Visit *visit, const WebCall *call, const char *path, GError **error);

/* Puts what a call received in the store, and grants it to the namespace. */
bool web_keep(const Visit *visit, TempFile *file, GError **error);
