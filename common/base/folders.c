#include "common/base/folders.h"

char *folders_settings(void)
{
    return g_build_filename(g_get_user_config_dir(), "accelfarm", NULL);
}

char *folders_state(void)
{
    return g_build_filename(g_get_user_state_dir(), "accelfarm", NULL);
}

char *folders_cache(void)
{
    const char *folder = g_getenv("ACCELFARM_CACHE_DIR");
    return folder && *folder ? g_canonicalize_filename(folder, NULL)
                             : g_build_filename(g_get_user_cache_dir(), "accelfarm", NULL);
}
