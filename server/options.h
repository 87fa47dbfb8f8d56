/* accelfarmd's settings: its command line, laid over the file that --config names. */
#pragma once

#include "common/base/error.h"
#include "server/sources/access.h"
#include "server/store/places.h"

#include <stdint.h>

typedef struct {
    Places places;
    char *listen;
    char *slots;
    char **toolchains;
    char **allowed[RULE_KINDS];
    char **slurm;
    char *git_timeout;
    int git_seconds; /* `git_timeout` as a number */
    char *max_size;
    char *min_free;
    int64_t max_bytes; /* those two as numbers; the second is -1 for the default */
    int64_t free_bytes;
    char *rate_limit;
    int requests_per_second; /* as a number */
    char *cache_size, *environments_size;
    int64_t cache_bytes; /* as a number */
    char *command;       /* such as "check"; NULL to serve */
    char *subject;       /* the word after it */
    gboolean no_local_worker;
    char *public_url;
    char *tls_cert;
    char *tls_key;
    char *config;
} Options;

/* The caller owns the result, in which `places` and `listen` are always set. */
Options *options_parse(char **argv, GError **error);
void options_free(Options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)
