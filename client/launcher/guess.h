/* Chooses a unit's inputs. A poor choice costs another round on the farm, and never correctness. */
#pragma once

#include "client/launcher/inputs.h"
#include "common/observe/record.h"

/* Before the first run: what the command names, what that includes, and what `earlier` used, if there is one. */
void guess_inputs(const Launch *launch, Inputs *inputs, const Record *earlier);

/* After a run: what it looked for and did not find as it is here. `differences` is an array of Seen.
 * With `generous`, a missing header brings the headers beside it. */
void guess_again(const Launch *launch, Inputs *inputs, const GArray *differences, bool generous);
