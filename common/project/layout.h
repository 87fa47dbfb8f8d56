/* Where things are inside a job's sandbox. These paths show in logs, so clients know them too. */
#pragma once

#define LAYOUT_ROOT "/accelfarm"
#define LAYOUT_SRC LAYOUT_ROOT "/src"
#define LAYOUT_BUILD LAYOUT_ROOT "/build"
#define LAYOUT_PREFIX LAYOUT_ROOT "/install"
/* What the worker wrote for the job: its script, toolchain files and wrappers. Read-only. */
#define LAYOUT_PLAN LAYOUT_ROOT "/plan"
/* The accelfarm program, which at this path sends a compile to the job's worker. */
#define LAYOUT_LAUNCHER LAYOUT_ROOT "/accelfarm"
