/* The ninja file of the sources recipe, while the recipe and the target add to it.
 *
 * Commands run in $BUILD. What they write there has plain names, whatever the sources are called; delivering a file
 * copies it into $PREFIX under the name that the user sees.
 */
#pragma once

#include "workers/job/flags.h"

struct Source {
    char *path;           /* from the project's folder */
    char *absolute;       /* in the sandbox */
    char *stem;           /* `path` without its extension, unless another source would then have the same */
    char *id;             /* "obj/" and a plain name that no other source has */
    const char *language; /* NULL for a header */
    const JobSettings *settings;
    GPtrArray *after; /* the objects that must be compiled before it */
};

struct Plan {
    Job *job;
    const char *name;
    Words produce;
    GString *ninja;
    GPtrArray *objects;        /* for libNAME.a and for links */
    GPtrArray *kernel_objects; /* for an archive of their own, and for links */
    GPtrArray *link;           /* flags that the target adds to links */
    GHashTable *embedded;      /* the source of each symbol that `embed` has given */
    GPtrArray *delivered;      /* the kinds of `produce` that have given a file */
    json_t *commands;          /* for compile_commands.json */
};

/* The recipe itself, in sources.c. */
bool recipe_sources(Job *job, GError **error);

/* Which files it builds, in selection.c: an array of Source, sorted by path. The caller owns it. */
GPtrArray *selection_find(const Plan *plan, GError **error);

/* Fills in each source's `after`, in modules.c. */
void modules_order(const Job *job, const GPtrArray *sources);

bool plan_wants(const Plan *plan, const char *kind);
/* Whether any kind that is made of objects is wanted. */
bool plan_wants_objects(const Plan *plan);

/* Adds a shell line that must write `outputs` from `inputs`, which earlier steps write. */
void plan_add_line(Plan *plan, const char *title, Words outputs, Words inputs, const char *line);
void plan_add(Plan *plan, const char *title, const char *output, Words inputs, const GPtrArray *command);

/* Returns `file` to the user as a product of `kind`, if that kind is wanted. */
void plan_deliver(Plan *plan, const char *kind, const char *file, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Adds `object` to `list`, one of the plan's, and delivers it as the source's stem followed by `suffix`. */
void plan_add_object(Plan *plan, GPtrArray *list, const Source *source, const char *object, const char *suffix);

/* Completes `command`, a compiler of gcc's family with its flags, and adds it as a unit that gives the source's object.
 */
void plan_compile(Plan *plan, const Source *source, GPtrArray *command);

/* Records a compile for editors. plan_compile() does this itself. */
void plan_note_command(Plan *plan, const Source *source, const GPtrArray *command);

/* Writes a file that holds `preamble` and then includes the source, for tools that cannot take its name.
 * The caller owns the path. */
char *plan_write_includer(const Plan *plan, const Source *source, const char *preamble, GError **error);

/* Appends `words` to a shell line, after "&&" unless it is empty. */
void plan_append_command(GString *line, Words words);
