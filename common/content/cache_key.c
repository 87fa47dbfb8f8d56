#include "common/content/cache_key.h"

#include "common/base/text.h"

#include <string.h>

bool cache_key_check(const char *key, GError **error)
{
    g_autofree char *shown = text_printable(key ? key : "");
    if (key && *key && strlen(key) <= MAX_CACHE_KEY_LENGTH && g_str_equal(key, shown))
        return true;
    return fail(error, FARM_ERROR_INVALID,
                "'%.80s' cannot be a cache key; use 1 to %d bytes of UTF-8, without control characters", shown,
                MAX_CACHE_KEY_LENGTH);
}
