/* Which git addresses each namespace may have fetched, with what credentials, and for how long.
 *
 * Any thread may call any function except git_access_free(). A Visit belongs to the thread that began it.
 */
#pragma once

#include "common/base/latch.h"
#include "server/store/storage.h"

typedef struct GitAccess GitAccess;

/* `rules` are the values of --allow-git. Mirrors go below `folder`. Borrows `storage` and `stop`. The caller
 * owns the result. */
GitAccess *git_access_new(const Storage *storage, const char *folder, Words rules, int seconds, const Latch *stop,
                          GError **error);
void git_access_free(GitAccess *access);

/* Adds the path of each file of credentials to a text list. */
void git_access_list_credentials(const GitAccess *access, GPtrArray *paths);

/* All that one request does with git, under one deadline. */
typedef struct {
    GitAccess *access;
    const Storage *storage;
    const char *namespace;
    const char *folder;
    const Latch *stop;
    int64_t began_at; /* on the wall clock */
    int64_t deadline; /* on the monotonic clock */
} Visit;

/* Fails with FARM_ERROR_CONFLICT while so many are under way that other requests would run out of threads. */
Visit *visit_begin(GitAccess *access, const char *namespace, GError **error);
void visit_end(Visit *visit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Visit, visit_end)

/* Fails unless the normal address `url` is allowed. Sets `*credentials`, if given, to a borrowed path or NULL. */
bool visit_allows(const Visit *visit, const char *url, const char **credentials, GError **error);

/* The HTTP header that a file of credentials stands for. The caller owns it. */
char *git_access_header(const char *credentials, GError **error);
