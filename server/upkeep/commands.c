#include "server/upkeep/commands.h"

#include "server/db/settings.h"
#include "server/store/roster.h"
#include "server/store/state.h"

#include <stdio.h>

bool retire_database(const Places *places, const char *id, GError **error)
{
    if (!id || !places->blobs)
        return fail(error, FARM_ERROR_INVALID,
                    "'retire' takes a database's id, as 'accelfarmd check' prints it, and the farm's --blobs");
    g_auto(Storage) storage = {0};
    if (!state_find(places, false, &storage, error) || !state_open(places, NULL, &storage, error) ||
        !roster_retire(storage.db, storage.bucket, id, error))
        return false;
    puts("Retired. Run 'accelfarmd check' to drop what only that database had.");
    return true;
}

bool rotate_secret(const Places *places, const char *name, GError **error)
{
    if (!name || !g_strv_contains(WORDS(SETTING_SIGNING_KEY, SETTING_CERTIFICATE), name))
        return fail(error, FARM_ERROR_INVALID, "'rotate' takes " SETTING_SIGNING_KEY " or " SETTING_CERTIFICATE);
    g_auto(Storage) storage = {0};
    if (!state_find(places, false, &storage, error) || !state_open(places, NULL, &storage, error) ||
        !settings_drop(storage.db, name, NULL, error))
        return false;
    printf("Restart every daemon. Then copy '%s' from the owner's client.json into every other.\n",
           g_str_equal(name, SETTING_SIGNING_KEY) ? "farm_key" : "tls_pin");
    return true;
}
