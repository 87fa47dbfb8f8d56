/* Commands are kin where they differ only in ways that may not matter: their folders, their outputs' names, their
 * macros, and the comments and directives of their source. That finds candidates, and proves nothing.
 *
 * A command's *roots* are the folders that may lie elsewhere next time: its source's project, its build folder, and
 * what it names in the temporary folder. The caller owns what is returned.
 */
#pragma once

#include "client/launcher/policy.h"

/* A command, taken apart. */
typedef struct {
    GStrv roots;
    GPtrArray *words;       /* a text list of all but the following, with a mark for each root */
    GPtrArray *macros;      /* as from macros_split() */
    GPtrArray *reading;     /* a text list: its arguments without macros, and without those about what it writes */
    GPtrArray *targets;     /* a text list: those of the rule in its depfile, where it names them */
    char *output, *depfile; /* as spelled; NULL where no argument names one */
    unsigned spelled;       /* a bit for each root by which it may call an input */
    unsigned mapped;        /* and for each that a prefix map hides from macros */
    Digest key;             /* equal for kin; only from kin_of() */
} Kin;

/* NULL for anything but the plain compile of one file. */
Kin *kin_of(const Invocation *invocation, const UnitCommand *command, const GPtrArray *names, const Policy *policy);
Kin *kin_outline(const UnitCommand *command, Words roots);
void kin_free(Kin *kin);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kin, kin_free)

/* Puts the corresponding one of `to` in the place of each of `from` that starts a path in the text. With NULL for `to`,
 * that is a mark. */
char *kin_replace_roots(const char *text, Words from, Words to);
