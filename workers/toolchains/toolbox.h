/* Keeps a worker's inventory current, on a thread of its own. Any thread may call any function except toolbox_free().
 */
#pragma once

#include "workers/toolchains/inventory.h"

typedef struct Toolbox Toolbox;

/* Takes the first inventory. Where that would have much to read, its stamps come later. `cancel` cuts reading short.
 * Sets `changed` whenever toolbox_describe() has something new to say.
 * Borrows its other arguments. The caller owns the result. */
Toolbox *toolbox_open(const Search *search, DigestMemo *memo, const Latch *cancel, Latch *changed, GError **error);
void toolbox_free(Toolbox *toolbox);

/* A reference to the last inventory, which may be outdated. */
Inventory *toolbox_latest(Toolbox *toolbox);

/* A reference to an inventory that misses no change made before this call. It may wait for one to be taken. */
Inventory *toolbox_current(Toolbox *toolbox);

/* Whether `toolchain`, from an earlier inventory, has been exactly what the machine has ever since. */
bool toolbox_still_has(Toolbox *toolbox, const Toolchain *toolchain);

/* What to register with the farm now. The caller owns it. */
json_t *toolbox_describe(Toolbox *toolbox);
