/* A namespace's bare copy of one repository. git fetches into it, and libgit2 reads it.
 *
 * A Mirror belongs to one thread, and borrows its Visit. Any number may be open on one repository; they take turns to
 * fetch, and none fetches if another began to after its own visit did.
 */
#pragma once

#include "common/base/git_program.h"
#include "server/sources/notes.h"

#include <git2.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_object, git_object_free)

typedef struct {
    const Visit *visit;
    char *url;       /* in normal form */
    char *address;   /* where the rules have it fetched from */
    bool is_shallow; /* a second copy, which holds commits without their parents */
    char *folder;    /* as in notes.h */
    GStrv environment;
    GitProgram git;
    git_repository *repository;
} Mirror;

/* `url` is in normal form, and must be allowed. The caller owns the result. */
Mirror *mirror_open(const Visit *visit, const char *url, GError **error);
/* The same with the objects that `ids` name, as far as the server has them. Without `history`, it may be shallow. The
 * server is asked only for what is lacking. */
Mirror *mirror_open_with(const Visit *visit, const char *url, Words ids, bool history, GError **error);
void mirror_free(Mirror *mirror);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mirror, mirror_free)

/* The commit that a branch, a tag, a full ref, a commit id or "HEAD" names on the server. The server is not asked
 * about a whole id that the mirror has, nor where the mirror's answer is `expected`, which may be NULL.
 * The caller owns the id. */
char *mirror_resolve(Mirror *mirror, const char *ref, const char *expected, GError **error);

bool mirror_has(const Mirror *mirror, const char *id);

/* These give refs as in common/project/fetch.h, which the caller owns. The first asks the server for all that it has
 * now, fetches nothing, and sets `*head` if HEAD names a branch. The second gives what `ref` means in the mirror. */
json_t *mirror_list_refs(const Mirror *mirror, char **head, GError **error);
json_t *mirror_describe_ref(const Mirror *mirror, const char *ref, const char *commit);

/* Records libgit2's last error, and returns false. */
bool mirror_fail(GError **error);
