/* A job while it is being prepared: what the recipe and the target read and add to. It belongs to one slot. */
#pragma once

#include "common/compilers/traits.h"
#include "common/content/tree.h"
#include "common/project/job_settings.h"
#include "common/project/layout.h"
#include "workers/observed/job_watch.h"

/* The time of every input, and of every date in an artifact: the start of the year 2000. */
#define JOB_EPOCH 946684800

typedef struct {
    Digest tree;
    Digest history;   /* as in common/content/history.h; empty without `commit_info` */
    GStrv local_git;  /* prefixes of the file:// repositories that are the farm's to serve */
    json_t *settings; /* as they were written, for the functions that the daemon shares */
} JobRequest;

struct Job {
    const Task *task;
    const Toolchain *toolchain;
    const Target *target;
    const Traits *traits; /* of the host compiler */
    JobRequest *request;
    JobSettings *settings;
    bool debug;
    bool has_hardware;  /* this worker has told the farm that it can run such a job's test */
    const char *recipe; /* given, or suggested by the files */
    const char *subdir; /* "" for the top of the tree */
    GPtrArray *listing; /* of the tree */
    char *project;      /* $SRC/subdir */
    int workspace;      /* holds the folders of layout.h, under their last names */
    GHashTable *variables;
    GPtrArray *defines, *includes, *link; /* text lists; see flags_set_up() */
    GHashTable *wrappers;                 /* of Wrapper, by the paths that they cover */
    JobWatch *watch;
    Hasher *plan; /* of what is written there before the run; NULL afterwards */
    GString *script;
    GString *cmake; /* lines for CMake's toolchain file */
};

/* Adds a line to the job's log. */
void job_say(const Job *job, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds a command to the script. */
void job_add_command(Job *job, Words command);

/* These make a file or a link below LAYOUT_PLAN. A file that starts with "#!" is executable. */
bool job_write(const Job *job, const char *name, const char *text, GError **error);
bool job_link(const Job *job, const char *name, const char *target, GError **error);

void job_set_variable(Job *job, const char *name, const char *value);
/* Borrows; "" where it is not set. */
const char *job_variable(const Job *job, const char *name);

/* Replaces $NAME and ${NAME} where the job has such a variable, and leaves all else. The caller owns the result. */
char *job_expand(const Job *job, const char *text);
