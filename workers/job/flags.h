/* Turns settings into flags of the host compiler, through its traits. `words` is a text list that they are added to. */
#pragma once

#include "workers/job/job.h"

/* Fills in the job's `defines` as NAME=VALUE, its `includes` as absolute folders, and `link`, which follows objects. */
void flags_set_up(Job *job);

/* For a Target's add_host_flags, where `arch` is the compiler's own name for a CPU. */
void flags_add_machine(GPtrArray *words, const Job *job, const JobSettings *settings);

/* What the host compiler gets whatever the language: sysroot, code generation and features. */
void flags_add_host(GPtrArray *words, const Job *job, const JobSettings *settings);

/* The job's defines and folders, and then the manifest's flags for the language. */
void flags_add_project(GPtrArray *words, const Job *job, const JobSettings *settings, const char *language);

/* The host compiler for "c", "cxx" or "asm", then `defaults`, then all the flags that may override them. The caller
 * owns the text list. */
GPtrArray *flags_host_command(const Job *job, const JobSettings *settings, const char *language, Words defaults);

/* A path that a vendor's tool can take without quoting: `path` itself, or a link to it. The caller owns it. */
char *flags_plain_path(const Job *job, const char *path, GError **error);
bool flags_is_plain(const char *text);

/* Appends a line of C that does what -D`define` does. */
void flags_append_define(GString *source, const char *define);
