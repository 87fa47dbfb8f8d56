/* The files and folders that no job on the daemon's workers may read. */
#pragma once

#include "common/base/text.h"
#include "server/farm.h"
#include "server/options.h"

/* A text list of absolute paths, which the caller owns. */
GPtrArray *secrets_of_daemon(const Options *options, const GitAccess *git);
