#include "common/base/secrets.h"

#include "common/base/folders.h"
#include "common/base/fs.h"

void secrets_add(GPtrArray *secrets, const char *path)
{
    if (!path || !*path)
        return;
    g_autofree char *here = g_get_current_dir();
    g_autofree char *absolute = g_build_filename(*path == '/' ? "/" : here, path, NULL);
    text_list_add_once(secrets, absolute);
}

void secrets_add_folder(GPtrArray *secrets, const char *folder)
{
    secrets_add(secrets, folder);
    auto_fd int fd = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, folder, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        secrets_add(secrets, path);
    }
}

GPtrArray *secrets_of_user(void)
{
    GPtrArray *secrets = text_list_new();
    strv_each (variable, WORDS("ACCELFARM_CONFIG", "CREDENTIALS_DIRECTORY", "PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY",
                               "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
                               "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "GIT_SSL_KEY", "NETRC"))
        secrets_add(secrets, g_getenv(variable));
    strv_each (name,
               WORDS(".pgpass", ".pg_service.conf", ".postgresql", ".aws", ".ssh", ".netrc", ".git-credentials")) {
        g_autofree char *path = g_build_filename(g_get_home_dir(), name, NULL);
        secrets_add(secrets, path);
    }
    g_autofree char *config = folders_settings();
    g_autofree char *state = folders_state();
    secrets_add_folder(secrets, config);
    secrets_add(secrets, state);
    return secrets;
}
