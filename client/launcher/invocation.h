/* One call of a compiler, or of `accelfarm run`, as this process received it. */
#pragma once

#include "common/base/json.h"

typedef enum {
    MODE_LOCAL_COMPILER, /* the result must equal this machine's compiler's, so its files are checked here too */
    MODE_FARM_COMPILER,
    MODE_IN_JOB,
    MODE_RUN,
} Mode;

typedef struct {
    Mode mode;
    Words argv;
    const char *tool; /* the program's name */
    char *local;      /* that program on this machine, or NULL */
    char *directory;  /* without links */
    char *project;    /* ACCELFARM_ROOT without links, or NULL */
    const char *root; /* the same, unless this call must see its real paths */
    json_t *variables;
    json_t *terminal; /* TERM and COLUMNS, if stderr is one */
    GPtrArray *words; /* the arguments, with those in response files; names_find() fills it */

    /* A run shows whether the command needs these. Each makes it another command. */
    GBytes *input; /* stdin */
    json_t *links; /* as in a record */
    bool exact;    /* the same */
} Invocation;

/* Borrows `argv`. `mode` is MODE_IN_JOB, MODE_RUN, or MODE_LOCAL_COMPILER to choose by what is installed.
 * The caller owns the result. */
Invocation *invocation_new(Words argv, Mode mode, GError **error);
void invocation_free(Invocation *invocation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invocation, invocation_free)

/* A guess from the arguments. A run on the farm shows the other cases. */
bool invocation_seems_to_read_input(const Invocation *invocation);
bool invocation_read_input(Invocation *invocation, GError **error);

/* Whether the tool matches one of the patterns, leaving aside a prefix and a version, as in s390x-linux-gnu-ar-12. */
bool invocation_is(const Invocation *invocation, Words patterns);

/* Whether one of its words is one of `flags`. */
bool invocation_has(const Invocation *invocation, Words flags);

/* Whether the tool changes its files in place, as an archiver does. */
bool invocation_edits_in_place(const Invocation *invocation);

/* A record's "command", with `program` first and without "named". The caller owns it. */
json_t *invocation_command(const Invocation *invocation, const char *program);

/* Between this machine's paths and the sandbox's, which differ below ACCELFARM_ROOT. The caller owns the results. */
char *invocation_to_sandbox(const Invocation *invocation, const char *text);
char *invocation_to_local(const Invocation *invocation, const char *path);

/* The program that PATH finds, passing over accelfarm's shims and other launchers'. The caller owns it. */
char *invocation_find_program(const char *name);
/* Whether two paths come down to one program, past links and past scripts that do nothing but forward. */
bool invocation_same_program(const char *path, const char *other);
/* PATH without the folders that hold a shim named `name`. The caller owns it. */
char *invocation_path_without_shims(const char *name);

/* Whether the local compiler may stand in for a farm that fails. */
bool invocation_may_fall_back(const Invocation *invocation);

bool setting_is_off(const char *variable);
