/* Turns settings into flags of the host compiler, through its traits. `words` is a text list that they are added to. */
#pragma once

#include "workers/job/job.h"

/* Fills in the job's `defines` as NAME=VALUE, its `includes` as absolute folders, and `link`, which follows objects. */
void flags_set_up(Job *job);

/* For a Target's add_cpu_flags, where `arch` is the compiler's own name for a CPU. */
void flags_add_machine(GPtrArray *words, const Job *job, const JobSettings *settings);

/* Code generation for the job's CPU, unless the manifest's flags for the language name one. */
void flags_add_cpu(GPtrArray *words, const Job *job, const JobSettings *settings, const char *language);

/* What a host compiler gets whatever the language: sysroot and features. `compiler` is its path. */
void flags_add_host(GPtrArray *words, const Job *job, const JobSettings *settings, const char *compiler);

/* What follows the objects when it links. */
void flags_add_link(GPtrArray *words, const Job *job, const char *compiler);

/* The job's defines and folders, and then the manifest's flags for the language. */
void flags_add_project(GPtrArray *words, const Job *job, const JobSettings *settings, const char *language);

/* All that it gets for one of the host's languages, but for flags_add_cpu()'s. */
void flags_add_language(GPtrArray *words, const Job *job, const JobSettings *settings, const char *compiler,
                        const char *language);

/* The toolchain's compiler for one of the host's languages. NULL where it has none. Borrows. */
const char *flags_compiler_for(const Job *job, const char *language);

/* What to tell a job that needs Fortran where the toolchain has none. The caller owns it. */
char *flags_lacks_fortran(const Job *job);

/* That compiler, then `defaults`, then all the flags that may override them. The caller
 * owns the text list. */
GPtrArray *flags_host_command(const Job *job, const JobSettings *settings, const char *language, Words defaults);

/* A path that a vendor's tool can take without quoting: `path` itself, or a link to it. The caller owns it. */
char *flags_plain_path(const Job *job, const char *path, GError **error);
bool flags_is_plain(const char *text);

/* Appends a line of C that does what -D`define` does. */
void flags_append_define(GString *source, const char *define);
