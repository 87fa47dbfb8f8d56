/* Decides whether a record is what running the command here and now would give. Every hit and every run goes through
 * it. */
#pragma once

#include "client/launcher/launch.h"
#include "common/observe/record.h"

/* Whether the record is of this command, and its observation holds. With `differences`, an array of Seen, it goes on
 * past the first entry that does not, and appends each. It adds the inputs that are hard links of each other to
 * `links`, in the form of a record's. */
bool check_holds(const Launch *launch, const Record *record, GArray *differences, json_t *links);

/* For a record that was kept: also whether its toolchain is still on offer, and its messages suit this terminal. */
bool check_reusable(const Launch *launch, const Record *record, json_t *links);
