/* What the local compiler's preprocessor makes of a command. */
#pragma once

#include "client/launcher/kin.h"

typedef struct {
    bool is_valid; /* the rest is set only then */
    /* Of the text, with a mark for each root in its line markers; and of what else in the sources the compiler proper
     * looks at: comments about falling through, and where debug information has them, the columns of tokens. */
    Digest digest;
    bool may_show_paths; /* it holds a root, or asks the compiler for a file's name */
    bool may_name_types; /* it asks for a function's signature, other than to pass it to assert() */
    bool assembles_files;
    GString *messages;
} Preprocessed;

/* Whether the launch's command can be preprocessed here, with no other effect. */
bool preprocessed_is_possible(const Invocation *invocation, const Kin *kin, const GPtrArray *names);

/* Starts the preprocessor with those macros in place of the command's, and with `stand_ins` as in stand_ins.h unless
 * that is NULL. Borrows its arguments. The caller owns the result. */
typedef struct Preprocessor Preprocessor;
Preprocessor *preprocessor_start(const Invocation *invocation, const Kin *kin, const GPtrArray *macros,
                                 GHashTable *stand_ins);
/* Waits for it. Borrows from the preprocessor. */
const Preprocessed *preprocessor_finish(Preprocessor *preprocessor);
/* Whether its text has a directive for each macro that it used, and `name` is nowhere in it. It has finished. */
bool preprocessor_left_alone(const Preprocessor *preprocessor, const char *name);
/* Whether none of the caller's files that a record's run read has changed since it started. */
bool preprocessor_saw_the_same(const Preprocessor *preprocessor, const Record *record);
void preprocessor_free(Preprocessor *preprocessor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Preprocessor, preprocessor_free)
