/* The keys of the CI cache, and the limits on its entries. */
#pragma once

#include "common/base/bounds.h"
#include "common/base/error.h"

#define MAX_CACHE_KEY_LENGTH 512
#define MAX_FALLBACKS 32
/* An archive index travels as one blob of a batch. */
#define MAX_CHUNK_BATCH_SIZE (MAX_DIRECTORY_SIZE + MAX_BATCH_SIZE)

/* For keys and their prefixes. `key` may be NULL. */
bool cache_key_check(const char *key, GError **error);
