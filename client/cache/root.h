/* The folder that `accelfarm cache` works in, with the links in it that stand for the folders they lead to.
 *
 * Those links are resolved once, before anything is written, and no other is ever followed. Paths are as
 * walk_relative() gives them. Threads may share a Root once its links are added. The caller owns what is returned.
 */
#pragma once

#include "common/base/fs.h"
#include "common/base/text.h"

typedef struct Root Root;

/* Takes over the descriptor `folder`. */
Root *root_new(int folder);

/* Follows each link to a folder that `path` is or passes through. */
void root_follow(Root *root, const char *path);
/* For a save from `root`, which is `folder`: whoever names a link to a folder means its contents. A link that leads to
 * something that is saved anyway stays a link, as does one to a file. */
void root_follow_named(Root *root, const char *folder, Words paths);
bool root_follows(const Root *root, const char *path);

/* As fs_open_parent_inside(). */
int root_open_parent(const Root *root, const char *path, bool create, GError **error);
/* Both open for reading. Where something of another kind is there, they fail with FARM_ERROR_NOT_FOUND. */
int root_open_folder(const Root *root, const char *path, GError **error);
int root_open_file(const Root *root, const char *path, struct stat *status, GError **error);

/* Whether `path` is a link that leads to a folder, followed or not. */
bool root_has_linked_folder(const Root *root, const char *path);

void root_free(Root *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Root, root_free)
