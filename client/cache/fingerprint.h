/* Builds a cache key from the files that decide what an entry holds. */
#pragma once

#include "common/base/text.h"
#include "common/content/digest.h"

/* The digest of the paths and contents of the files below `folder` that `patterns` match, as in path_matches().
 * A pattern that matches none is an error, because the key would then never change. */
bool fingerprint_files(const char *folder, Words patterns, Digest *digest, GError **error);
