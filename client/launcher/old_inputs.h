/* The sources and headers of the compiles that missed here, kept in the local store. Once one of them has changed, they
 * show what it was, so no proof has to be prepared for a change that may never come. */
#pragma once

#include "client/launcher/launch.h"

void old_inputs_keep(Launch *launch, const Record *record);

/* For a file that a record's run read, and that is still a file: what it held then, or NULL. The caller owns it. */
GBytes *old_inputs_read(const Launch *launch, const Seen *seen);

/* For an array of Seen: adds their files in the store to a map, by the paths that they were read from. False unless
 * each is as above. */
bool old_inputs_find(const Launch *launch, const GArray *differences, GHashTable *files);

/* Whether this machine lets a preprocessor have those files in their old places; see stand_ins.h. */
bool old_inputs_can_be_shown(Launch *launch);
