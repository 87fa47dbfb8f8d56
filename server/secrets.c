#include "server/secrets.h"

#include "common/base/secrets.h"
#include "server/sources/access.h"

#include <libpq-fe.h>

static void add_database_files(GPtrArray *secrets, PQconninfoOption *settings)
{
    for (const PQconninfoOption *setting = settings; setting && setting->keyword; setting++)
        if (g_strv_contains(WORDS("passfile", "sslkey"), setting->keyword))
            secrets_add(secrets, setting->val);
    PQconninfoFree(settings);
}

GPtrArray *secrets_of_daemon(const Options *options, const GitAccess *git)
{
    GPtrArray *secrets = secrets_of_user();
    secrets_add_folder(secrets, options->state);
    secrets_add(secrets, options->config);
    secrets_add(secrets, options->tls_key);
    git_access_list_credentials(git, secrets);
    if (options->database) {
        add_database_files(secrets, PQconninfoParse(options->database, NULL));
        add_database_files(secrets, PQconndefaults());
    }
    return secrets;
}
