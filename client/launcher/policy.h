/* What the farm may get from this machine, and what it may write here. The farm is not trusted with either.
 *
 * Paths are this machine's, and have no link before their last name.
 */
#pragma once

#include "client/launcher/names.h"

typedef struct Policy Policy;

/* Borrows its arguments. The caller owns the result. */
Policy *policy_new(const Invocation *invocation, const GPtrArray *names);
void policy_free(Policy *policy);

/* Whether the path lies in the project, or below a path that the command names. */
bool policy_is_callers(const Policy *policy, const char *path);

bool policy_is_beside_outputs(const Policy *policy, const char *path);
/* The project around a folder. The caller owns it. */
char *policy_find_project(const Policy *policy, const char *start);

/* Whether it lies in a project's or an output's folder that is itself strictly below `root`, as /usr/src/app is below
 * /usr. */
bool policy_owns_below(const Policy *policy, const char *path, const char *root);

/* For contents; and for a name, a size or a link's target. */
bool policy_may_send(const Policy *policy, const char *path);
bool policy_may_describe(const Policy *policy, const char *path);
/* Whether it is none of accelfarm's own keys and folders. */
bool policy_is_no_secret(const Policy *policy, const char *path);

/* Where the link lies in a folder that the command names, lets the headers that it leads to go too. */
void policy_follow_link(Policy *policy, const char *path);

typedef enum {
    WRITE_FILE,
    WRITE_FOLDER,
    WRITE_LINK,
    WRITE_REMOVAL
} WriteKind;

/* `target` is a link's. */
bool policy_may_write(const Policy *policy, const char *path, WriteKind kind, const char *target);
