/* A job while it is being prepared: what the recipe and the target read and add to. It belongs to one slot. */
#pragma once

#include "common/content/tree.h"
#include "common/project/layout.h"
#include "common/project/manifest.h"
#include "workers/farm/task.h"

/* The time of every input, and of every date in an artifact: the start of the year 2000. */
#define JOB_EPOCH 946684800

struct Job {
    const Task *task;
    const Toolchain *toolchain;
    const Target *target;
    json_t *settings;   /* the request's, with the target's defaults */
    GPtrArray *listing; /* of the tree */
    char *project;      /* $SRC/subdir */
    int workspace;      /* holds the folders of layout.h, under their last names */
    json_t *variables;
    GString *script;
    GString *cmake; /* lines for CMake's toolchain file */
};

/* Adds a line to the job's log. */
void job_say(const Job *job, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds a command to the script. */
void job_add_command(Job *job, Words command);

/* Adds a line that sets a bash array to any script. */
void job_append_array(GString *script, const char *name, Words words);

/* These make a file or a link below LAYOUT_PLAN. A file that starts with "#!" is executable. */
bool job_write(const Job *job, const char *name, const char *text, GError **error);
bool job_link(const Job *job, const char *name, const char *target, GError **error);

/* A list among the settings, as a text list that the caller owns. */
GPtrArray *job_words(const Job *job, const char *key);
bool job_is_debug(const Job *job);
/* Whether this worker has told the farm that it can run such a job's test. */
bool job_has_hardware(const Job *job);

void job_set_variable(Job *job, const char *name, const char *value);
/* Borrows; "" where it is not set. */
const char *job_variable(const Job *job, const char *name);

/* Replaces $NAME and ${NAME} where the job has such a variable, and leaves all else. The caller owns the results. */
char *job_expand(const Job *job, const char *text);
GPtrArray *job_expand_list(const Job *job, const char *key);
