/* A namespace's bare copy of one repository. git fetches into it, and libgit2 reads it.
 *
 * A Mirror belongs to one thread, and borrows its Visit. Any number may be open on one repository; they take turns to
 * fetch, and none fetches if another began to after its own visit did.
 */
#pragma once

#include "common/base/git_program.h"
#include "server/sources/access.h"

#include <git2.h>

/* A link in each mirror, whose text is the namespace that it belongs to. */
#define MIRROR_NAMESPACE "namespace"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_object, git_object_free)

typedef struct {
    const Visit *visit;
    char *url; /* in normal form */
    char *folder;
    GStrv environment;
    GitProgram git;
    git_repository *repository;
} Mirror;

/* `url` is in normal form, and must be allowed. The caller owns the result. */
Mirror *mirror_open(const Visit *visit, const char *url, GError **error);
void mirror_free(Mirror *mirror);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mirror, mirror_free)

/* The commit that a branch, a tag, a full ref, a commit id or "HEAD" names on the server. The server is not asked
 * about a whole id that the mirror has, nor where the mirror's answer is `expected`, which may be NULL.
 * The caller owns the id. */
char *mirror_resolve(Mirror *mirror, const char *ref, const char *expected, GError **error);

/* The full name of the ref that `ref` means in the mirror, or NULL. The caller owns it. */
char *mirror_full_name(const Mirror *mirror, const char *ref);

/* What was worked out from the mirror earlier, or NULL; the caller owns it. Losing a note only costs time. */
json_t *mirror_recall(const Mirror *mirror, const char *topic);
void mirror_note(const Mirror *mirror, const char *topic, const json_t *note);

/* Records libgit2's last error, and returns false. */
bool mirror_fail(GError **error);
