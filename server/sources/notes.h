/* The folder that the daemon keeps for one address of a namespace, and what it has worked out about that address.
 *
 * Losing a note only costs time. Any thread may call these. The caller owns what is returned.
 */
#pragma once

#include "server/sources/access.h"

/* A link in each folder, whose text is the namespace that it belongs to. */
#define MIRROR_NAMESPACE "namespace"

/* Creates the folder for `subject` where it is missing, marks it as used, and gives its path. */
char *notes_open(const Visit *visit, const char *subject, GError **error);

/* NULL where there is none. */
json_t *notes_recall(const char *folder, const char *topic);
void notes_keep(const char *folder, const char *topic, const json_t *note);

/* The same for a note whose "tree" the namespace must still have all of. */
json_t *notes_recall_tree(const Visit *visit, const char *folder, const char *topic);
