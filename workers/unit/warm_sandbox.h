/* A sandbox for the next unit, started while its slot is idle. Most of a small unit's cost is that start. */
#pragma once

#include "workers/environments/roots.h"

struct WarmSandbox {
    Inventory *inventory; /* one of these keeps the toolchain alive */
    Root *root;
    const Toolchain *toolchain;
    bool terminal;
    char *workspace;
    Sandbox *sandbox; /* over that workspace, with nothing but the toolchain mounted */
};

/* For a unit like the one that `grant` gave. NULL where that cannot be done; the caller owns it otherwise. */
WarmSandbox *warm_sandbox_start(const Worker *worker, const Grant *grant);
void warm_sandbox_free(WarmSandbox *warm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WarmSandbox, warm_sandbox_free)
