/* Turns settings into compiler flags. Each function appends to `words`, a text list. */
#pragma once

#include "workers/job/job.h"

/* The job's settings as the longest pattern under `files` that matches `path` changes them. The caller owns them. */
json_t *flags_settings_for(const Job *job, const char *path);

/* The manifest's own flags for a language. */
void flags_add_given(GPtrArray *words, const json_t *settings, const char *language);
void flags_add_build_type(GPtrArray *words, const Job *job);

/* As text lists that the caller owns: NAME=VALUE with those that features imply, and absolute folders. */
GPtrArray *flags_defines(const Job *job);
GPtrArray *flags_include_folders(const Job *job);

/* What the host compiler gets whatever the language: sysroot, code generation and features. */
void flags_add_host(GPtrArray *words, const Job *job, const json_t *settings);

/* The host compiler for "c", "cxx" or "asm", with all its flags but those of the build type. */
void flags_add_compiler(GPtrArray *words, const Job *job, const json_t *settings, const char *language);

/* What follows the objects in a link. */
void flags_add_link(GPtrArray *words, const Job *job);

/* A path that a vendor's tool can take without quoting: `path` itself, or a link to it. The caller owns it. */
char *flags_plain_path(const Job *job, const char *path, GError **error);
bool flags_is_plain(const char *text);

/* Appends a line of C that does what -D`define` does. */
void flags_append_define(GString *source, const char *define);
