/* Enough of a git repository, in one blob, for a job to rebuild it. The caller owns what is returned.
 *
 * The blob is lines of "head ID", "ref ID NAME", "shallow ID" and "dirty", then an empty line, then a git pack. Its
 * bytes do not depend on how the repository stores its objects, so a mirror and a checkout give the same blob.
 */
#pragma once

#include "common/base/git_program.h"

/* For `commit_info`: the commit, its ancestors, their tags and the commit's folders, but no file's contents. */
GBytes *history_of_commit(const GitProgram *git, const char *commit, bool dirty, GError **error);
