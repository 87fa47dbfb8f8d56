/* One call of a compiler, or of `accelfarm run`, as this process received it. The caller owns what is returned. */
#pragma once

#include "client/launcher/mode.h"
#include "common/compilers/command_line.h"
#include "common/observe/record.h"

/* `run` and shims set this to the list of toolchains to choose from, in JSON, where that is an environment's. */
#define ENVIRONMENT_TOOLCHAINS "ACCELFARM_ENVIRONMENT"

/* A file of this name at a project's top does what ACCELFARM_ROOT does. Results then call that folder ROOT_NAME. */
#define ROOT_MARKER ".accelfarm-root"
#define ROOT_NAME "/accelfarm-root"

typedef struct {
    const Mode *mode;
    Words argv;
    const char *tool; /* the program's name */
    char *local;      /* that program on this machine, or NULL */
    char *directory;  /* without links; NULL if it has been removed, and then nothing below is set */
    char *project;    /* ACCELFARM_ROOT, or the folder that has ROOT_MARKER, without links; or NULL */
    GPtrArray *words; /* holds `argv`, where that has gained the project's prefix map */
    GHashTable *variables;
    Terminal *terminal;
    CommandLine *line;

    /* A run shows whether the command needs these. Each makes it another command. */
    GBytes *input;     /* stdin */
    GHashTable *links; /* as in a UnitCommand */
    bool exact;        /* the same */
} Invocation;

/* Borrows `argv`. With a NULL `mode`, it is the local compiler's or the farm's, by what is installed. */
Invocation *invocation_new(Words argv, const Mode *mode, GError **error);
void invocation_free(Invocation *invocation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invocation, invocation_free)

bool invocation_read_input(Invocation *invocation, GError **error);

/* With `program` first, and without `named`. */
UnitCommand *invocation_command(const Invocation *invocation, const char *program);

/* The words that the local compiler gets when it is found along `search_path`, as a text list. */
GPtrArray *invocation_local_argv(const Invocation *invocation, const char *search_path);

/* Whether the local compiler may stand in for a farm that fails. */
bool invocation_may_fall_back(const Invocation *invocation);

bool setting_is_off(const char *variable);
