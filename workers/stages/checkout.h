/* Writes a tree from the farm into a workspace, with fixed times. */
#pragma once

#include "common/content/tree.h"
#include "workers/farm/task.h"

/* Downloads what the worker lacks, and fills the empty folder `name` of `at`. The caller owns the tree's listing. */
GPtrArray *checkout_tree(const Task *task, const Digest *root, int at, const char *name, GError **error);
