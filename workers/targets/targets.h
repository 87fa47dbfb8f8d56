/* The targets that this worker can build for. */
#pragma once

#include "workers/toolchains/target.h"

/* Ends with NULL. */
extern const Target *const targets_all[];
