#include "server/upkeep/retire.h"

#include "server/store/roster.h"
#include "server/store/state.h"

#include <stdio.h>

bool retire_database(const Options *options, GError **error)
{
    if (!options->subject || !options->blobs)
        return fail(error, FARM_ERROR_INVALID,
                    "'retire' takes a database's id, as 'accelfarmd check' prints it, and the farm's --blobs");
    g_auto(Farm) farm = {0};
    if (!state_check(options, error) || !state_open(options, NULL, &farm, error) ||
        !roster_retire(farm.db, farm.bucket, options->subject, error))
        return false;
    puts("Retired. Run 'accelfarmd check' to drop what only that database had.");
    return true;
}
