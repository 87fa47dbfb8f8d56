/* accelfarm-worker's command line. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

typedef struct {
    char *config;
    char *state;
    char *name;
    char **toolchains;
    char **hide;
    gboolean check;
    int slots;
    int idle_exit; /* seconds, or 0 */
    int64_t memory;
    int64_t max_disk;
    int64_t cache_size;
    int64_t environments_size;
} Options;

/* The caller owns the result, in which all but the lists are set. */
Options *options_parse(char **argv, GError **error);
void options_free(Options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)
