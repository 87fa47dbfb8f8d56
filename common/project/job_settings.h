/* One job's settings, as a worker uses them. docs/manifest.md says what each means. Read-only once decoded. */
#pragma once

#include "common/base/shape.h"

typedef struct {
    bool minify;
    char *namespace;
} EmbedSettings;

/* A text or a list that was not given is NULL, unless a comment says otherwise. */
typedef struct {
    char *name, *build_type, *build_dir, *memory;
    Words arch; /* empty only for SYCL that is compiled when it runs */
    Words sources, exclude, include, defines, link, features, produce;
    Words options, goals, prepare, steps, outputs, reports, host_tools, test;
    GHashTable *env; /* always set */
    EmbedSettings *embed;
    int64_t timeout;
    json_t *flags;    /* by language; for job_settings_add_flags() */
    GPtrArray *files; /* of JobSettings, each with its `pattern`; for job_settings_for() */
    char *pattern;
} JobSettings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JobSettings, shape_unref)

/* From the result of manifest_settings(). The caller owns it. */
JobSettings *job_settings_decode(const json_t *settings, Words default_arch, GError **error);

/* The settings as the longest pattern under `files` that matches `path` changes them. Borrows. */
const JobSettings *job_settings_for(const JobSettings *settings, const char *path);

/* Appends the manifest's own flags for a language to a text list. */
void job_settings_add_flags(const JobSettings *settings, GPtrArray *words, const char *language);
