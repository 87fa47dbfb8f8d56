/* What a job was given for one address: a file, or a repository's refs. A result lists these, and so does a lock.
 *
 * Any thread may call these. The caller owns what is returned.
 */
#pragma once

#include "common/base/shape.h"
#include "common/content/digest.h"

/* For one job, and so for one lock. */
#define MAX_FETCHES 1000
/* As in git's own listings, this ends the name under which an annotated tag's commit stands. */
#define PEELED "^{}"

/* The values of `failure`. The first two are answers that can be checked again, and the third is none. */
#define FETCH_REFUSED "refused"
#define FETCH_MISSING "missing"
#define FETCH_BROKEN "broken"

typedef struct {
    char *url, *git; /* exactly one is set */
    char *failure, *message;
    bool pinned; /* by the lock or by `deps` */

    /* A file's */
    Digest sha256;
    int64_t size;

    /* A repository's */
    json_t *refs;   /* ids by their full names, with "HEAD"; always set */
    char *head;     /* the branch that HEAD names */
    GStrv prefixes; /* of the names that the job asked for */
    GStrv tips;     /* the branches and tags, or "HEAD", of which it cloned only the last commit */
    GStrv commits;  /* those that it fetched by their ids */
    bool history;   /* it fetched more than a commit or two */
} Fetch;
extern const Shape fetch_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fetch, shape_unref)

/* What a job's git asks of a repository, as its worker passes it on. */
typedef struct {
    Fetch *seen; /* the repository, with the refs that the job was shown */
    char *text;  /* in git's protocol */
    int64_t version;
    GStrv wants;
    bool history; /* it is for more than those commits alone */
} PackRequest;
extern const Shape pack_request_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PackRequest, shape_unref)

/* As shape_decode(). Afterwards the names and ids are safe in git's files and arguments. */
Fetch *fetch_decode(const json_t *object, GError **error);
PackRequest *fetch_decode_pack_request(const json_t *object, GError **error);
/* An absent array gives an empty list. */
GPtrArray *fetch_decode_list(const json_t *array, GError **error);

const char *fetch_address(const Fetch *fetch);
/* Whether the JSON of an entry has that address. */
bool fetch_is_at(const Fetch *fetch, const json_t *entry);

/* The refs of `all` that start with one of `prefixes`, and those that a clone of one of `tips` ends up with. */
json_t *fetch_select_refs(const Fetch *all, Words prefixes, Words tips);

/* The commit that a ref leads to, through an annotated tag too; or NULL. Borrows. */
const char *fetch_commit_of(const json_t *refs, const char *name);

bool fetch_is_id(const char *text);
bool fetch_is_ref(const char *name);
