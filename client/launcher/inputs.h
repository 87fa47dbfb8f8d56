/* The files that go to the farm with a unit. */
#pragma once

#include "client/launcher/launch.h"
#include "common/observe/observation.h"

typedef struct Inputs Inputs;

/* Borrows `launch`, whose toolchain is chosen. The caller owns the result. */
Inputs *inputs_new(const Launch *launch);
void inputs_free(Inputs *inputs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inputs, inputs_free)

typedef enum {
    SUPPLY_CONTENTS = 1 << 0, /* of a file; otherwise only its size */
    SUPPLY_NO_FOLLOW = 1 << 1,
    SUPPLY_OVER_FARM = 1 << 2, /* also where the farm has a toolchain's files */
    SUPPLY_NAMED = 1 << 3,     /* the user named it, so the links on the way may go */
    SUPPLY_LISTED = 1 << 4,    /* the user's folder lists it, so it may go even if its name is hidden */
    SUPPLY_CHILD = 1 << 5,     /* its name comes from listing its folder */
} Supply;

/* Adds what is at `path`, with the folders and links on the way to it, as far as the policy allows. If that gave the
 * contents of a file for the first time, returns its path on this machine, which the caller owns. */
char *inputs_supply(Inputs *inputs, const char *path, Supply how);

/* How often anything has been added, changed or dropped; and the last path that the policy held back, or NULL. */
unsigned inputs_changes(const Inputs *inputs);
const char *inputs_refused(const Inputs *inputs);
void inputs_forget_refusal(Inputs *inputs);

/* Uploads what the farm lacks, or adds it to the batch `enclosed`, and gives the request to run the unit, which the
 * caller owns. `again` keeps it from joining an equal run with other file times. The farm is taken to have the inputs
 * of `earlier`, which may be NULL. */
json_t *inputs_send(const Inputs *inputs, bool again, const Record *earlier, GString *enclosed, GError **error);

/* Reads again whatever has changed on disk. */
void inputs_refresh(Inputs *inputs);
