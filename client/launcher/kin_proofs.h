/* Proves that what differs between a command and its kin cannot show in the result. docs/launcher-design.md has the
 * arguments. Each function gives NULL for a proof, and else the reason why there is none, which the caller owns. */
#pragma once

#include "client/launcher/launch.h"

/* An earlier record, and the way from its command to the launch's. */
typedef struct {
    const Record *record;
    const UnitCommand *command;
    const Kin *then;
    unsigned moved;    /* a bit for each root that lies elsewhere now */
    bool is_renamed;   /* its outputs have other names, and not only other roots */
    GPtrArray *macros; /* a text list: the names of those that differ */
    GArray *seen;      /* its observation, at this machine's paths */
    GHashTable *old;   /* as from old_inputs_find(), where kin_prove_text() has needed them */
} Relative;

bool kin_is_depfile(const Relative *relative, const Output *output);

/* These read the inputs, which hold, and the record's outputs, which are in the local store. */
char *kin_prove_move(Launch *launch, const Relative *relative);
char *kin_prove_macros(Launch *launch, const Relative *relative);
/* For the macros whose values in its headers the worker has replaced. */
char *kin_prove_restated(const Launch *launch, const Relative *relative);

/* For inputs that differ, an array of Seen: whether the preprocessor makes of them what it did for the record. */
char *kin_prove_text(Launch *launch, const Relative *relative, const GArray *differences);

/* Before and after its command runs, these keep what a later kin_prove_text() needs: the inputs, or where those could
 * not be shown to a preprocessor, the digest of its text. */
void kin_expect_run(Launch *launch);
void kin_keep_text(Launch *launch, const Record *record);
