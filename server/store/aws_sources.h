/* The places that AWS credentials come from, in the order of AWS's own tools. Any thread may call these. */
#pragma once

#include "common/base/latch.h"

typedef struct {
    char *key_id;
    char *secret;
    char *session;      /* or NULL */
    int64_t expires_at; /* 0 where the source names no end */
} AwsKey;

void aws_key_unref(AwsKey *key);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AwsKey, aws_key_unref)

typedef struct {
    char *region;
    const Latch *stop;
} AwsContext;

typedef struct {
    const char *name; /* for messages */
    bool (*is_set_up)(void);
    AwsKey *(*fetch)(const AwsContext *context, GError **error);
    bool is_fixed; /* asking again gives the same */
    bool is_guess; /* nothing says that it is there, so its failure means that there are no credentials */
} AwsSource;

/* The first that is set up, or NULL. */
const AwsSource *aws_source_find(void);

/* NULL for one that is unset or empty. */
const char *aws_variable(const char *name);
/* A setting of the profile, from the credentials file or else the config file; or NULL. The caller owns it. */
char *aws_profile_setting(const char *name);
/* Of Amazon's own services in that region. */
const char *aws_domain(const char *region);
