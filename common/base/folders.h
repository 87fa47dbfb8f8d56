/* Where a user's accelfarm keeps its files. Any thread may call these, and the caller owns each path. */
#pragma once

#include <glib.h>

/* For client.json; for a local farm's state; and for what can be made again, which ACCELFARM_CACHE_DIR moves. */
char *folders_settings(void);
char *folders_state(void);
char *folders_cache(void);
