/* Reads from web servers and from file:// addresses. It reaches only allowed addresses, redirects included.
 * Under RULE_CHANNEL the caller has found the address, and the channel may send it on to any web server. */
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
/* The same for canonical JSON. */
bool web_keep_json(const Visit *visit, const json_t *value, Digest *digest, GError **error);

/* That the namespace has a blob does not let a manifest or a lock name it: knowing a digest must not let a job read a
 * file. So the first also notes that a server has sent it as that `kind` of thing, and the second gives those of a text
 * list that are missing or have no such note. The caller owns that list. */
bool web_keep_checked(const Visit *visit, TempFile *file, const char *kind, GError **error);
GPtrArray *web_list_wanted(const Visit *visit, const GPtrArray *digests, const char *kind, GError **error);
