/* All of a worker's toolchains as they were at one time. Shared by reference; any thread may read one. */
#pragma once

#include "workers/toolchains/stamp.h"
#include "workers/toolchains/toolchain.h"

typedef struct {
    int64_t taken_at; /* when the look began, on the monotonic clock */
    GPtrArray *sites;
    View *view;
    Stamps *stamps;
    GPtrArray *toolchains;
} Inventory;

/* A --toolchain that does not work fails the call; where `error` is NULL it is left out,
 * as any found toolchain is. The caller owns a reference. */
Inventory *inventory_take(const Search *search, const ReadOptions *reading, GError **error);
Inventory *inventory_ref(Inventory *inventory);
void inventory_unref(Inventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inventory, inventory_unref)

/* Borrows; NULL if there is none. */
const Toolchain *inventory_find(const Inventory *inventory, const char *selector);
