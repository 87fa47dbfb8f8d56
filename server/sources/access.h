/* Which addresses each namespace may have fetched, from where, with what credentials, and for how long.
 *
 * Any thread may call any function except access_free(). A Visit belongs to the thread that began it.
 */
#pragma once

#include "common/base/latch.h"
#include "server/store/storage.h"

typedef struct Access Access;

typedef enum {
    RULE_GIT,
    RULE_URL,
} RuleKind;

/* `git` and `urls` are the values of --allow-git and --allow-url. Mirrors go below `folder`. Borrows `storage` and
 * `stop`. The caller owns the result. */
Access *access_new(const Storage *storage, const char *folder, Words git, Words urls, int seconds, const Latch *stop,
                   GError **error);
void access_free(Access *access);

/* Adds the path of each file of credentials to a text list. */
void access_list_credentials(const Access *access, GPtrArray *paths);

/* The namespace's prefixes of --allow-git that start with file://. A text list, which the caller owns. */
GPtrArray *access_list_local(const Access *access, const char *namespace);

/* The "address" that the visit of that name is fetching, if any, and its "bytes" so far. The caller owns the result. */
json_t *access_progress(Access *access, const char *namespace, const char *name);

typedef struct Progress Progress;

/* All that one request fetches, under one deadline. */
typedef struct {
    Access *access;
    const Storage *storage;
    const char *namespace;
    const char *folder;
    const Latch *stop;
    int64_t began_at; /* on the wall clock */
    int64_t deadline; /* on the monotonic clock */
    Progress *progress;
} Visit;

/* `name` is for access_progress(), and may be NULL. Fails with FARM_ERROR_CONFLICT while so many are under way that
 * other requests would run out of threads. */
Visit *visit_begin(Access *access, const char *namespace, const char *name, GError **error);
void visit_end(Visit *visit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Visit, visit_end)

/* Fails with FARM_ERROR_FORBIDDEN unless a project may name the normal address `url`. */
bool visit_allows(const Visit *visit, RuleKind kind, const char *url, GError **error);

/* The address to call for `url`, which the caller owns. Since servers name them, this also admits the addresses below
 * a rule's `mirror`. Sets `*credentials`, if given, to a borrowed path or NULL. */
char *visit_locate(const Visit *visit, RuleKind kind, const char *url, const char **credentials, GError **error);

/* Says what is being fetched. Its bytes are what `folder` grows by, unless that is NULL, and what is counted. */
void visit_announce(const Visit *visit, const char *address, const char *folder);
void visit_count(const Visit *visit, size_t bytes);

/* Waits that long. Fails instead where that would pass the deadline, or the daemon stops. */
bool visit_wait(const Visit *visit, int64_t milliseconds, GError **error);

/* The HTTP header that a file of credentials stands for. The caller owns it. */
char *access_header(const char *credentials, GError **error);
