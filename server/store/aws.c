#include "server/store/aws.h"

#include "common/base/text.h"
#include "server/store/aws_sources.h"

/* AWS has the next key ready at least this long before the end. */
#define MARGIN (5 * G_TIME_SPAN_MINUTE)
#define LEAST_PAUSE G_TIME_SPAN_SECOND
#define NO_CREDENTIALS                                                                                                 \
    "--blobs needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, an AWS profile, or the role of a pod, a container or " \
    "an instance"

struct Aws {
    AwsContext context;
    const AwsSource *source;
    GMutex lock;
    GCond renewed;
    AwsKey *key;
    bool is_refused, is_renewing;
    int64_t asked_at, due_at;
    char *trouble; /* why the last renewal failed, or NULL */
};

static const char *endpoint(void)
{
    return aws_variable("AWS_ENDPOINT_URL_S3") ? aws_variable("AWS_ENDPOINT_URL_S3") : aws_variable("AWS_ENDPOINT_URL");
}

static char *find_region(void)
{
    strv_each (name, WORDS("AWS_REGION", "AWS_DEFAULT_REGION"))
        if (aws_variable(name))
            return g_strdup(aws_variable(name));
    char *region = aws_profile_setting("region");
    return region ? region : g_strdup("us-east-1");
}

/* A key with no end is read again too, since a file may have been given a new one. */
static void schedule(Aws *aws)
{
    int64_t now = aws->asked_at = g_get_real_time();
    int64_t left = aws->key->expires_at ? aws->key->expires_at - now : 2 * MARGIN;
    aws->due_at = aws->source->is_fixed ? INT64_MAX : now + MAX(LEAST_PAUSE, MAX(left - MARGIN, left / 2));
}

Aws *aws_open(const Latch *stop, GError **error)
{
    g_autoptr(Aws) aws = g_new(Aws, 1);
    *aws = (Aws){{find_region(), stop}, aws_source_find()};
    g_mutex_init(&aws->lock);
    g_cond_init(&aws->renewed);
    if (endpoint() && !g_str_has_prefix(endpoint(), "http://") && !g_str_has_prefix(endpoint(), "https://"))
        return fail_null(error, FARM_ERROR_INVALID, "AWS_ENDPOINT_URL must start with https:// or http://");
    if (!text_check_name("the AWS region", aws->context.region, error))
        return NULL;
    if (!aws->source)
        return fail_null(error, FARM_ERROR_INVALID, NO_CREDENTIALS);
    g_autoptr(GError) cause = NULL;
    aws->key = aws->source->fetch(&aws->context, &cause);
    if (!aws->key && (aws->source->is_guess || aws->source->is_fixed))
        return fail_null(error, FARM_ERROR_INVALID, NO_CREDENTIALS " (%s: %s)", aws->source->name, cause->message);
    if (!aws->key)
        return fail_null(error, error_code(cause), "no credentials from %s: %s", aws->source->name, cause->message);
    schedule(aws);
    return g_steal_pointer(&aws);
}

void aws_free(Aws *aws)
{
    g_clear_pointer(&aws->key, aws_key_unref);
    g_mutex_clear(&aws->lock);
    g_cond_clear(&aws->renewed);
    g_free(aws->context.region);
    g_free(aws->trouble);
    g_free(aws);
}

const char *aws_region(const Aws *aws)
{
    return aws->context.region;
}

char *aws_bucket_url(const Aws *aws, const char *bucket)
{
    const char *region = aws->context.region;
    if (endpoint())
        return g_build_path("/", endpoint(), bucket, "/", NULL);
    /* Amazon's certificate covers one label before its own name. */
    return strchr(bucket, '.') ? g_strdup_printf("https://s3.%s.%s/%s/", region, aws_domain(region), bucket)
                               : g_strdup_printf("https://%s.s3.%s.%s/", bucket, region, aws_domain(region));
}

static bool is_usable(const Aws *aws)
{
    return !aws->is_refused && (!aws->key->expires_at || g_get_real_time() < aws->key->expires_at);
}

/* With the lock, which it gives up meanwhile: other threads go on with the key that there is. */
static void renew(Aws *aws)
{
    g_autoptr(GError) error = NULL;
    aws->is_renewing = true;
    g_mutex_unlock(&aws->lock);
    AwsKey *key = aws->source->fetch(&aws->context, &error);
    g_mutex_lock(&aws->lock);
    if (!key && !aws->trouble)
        g_warning("cannot renew the credentials from %s: %s; trying again", aws->source->name, error->message);
    g_free(aws->trouble);
    aws->trouble = key ? NULL : g_strdup(error->message);
    if (key) {
        aws_key_unref(aws->key);
        aws->key = key;
        aws->is_refused = false;
    }
    schedule(aws);
    aws->is_renewing = false;
    g_cond_broadcast(&aws->renewed);
}

AwsKey *aws_key(Aws *aws, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&aws->lock);
    if (!aws->is_renewing && g_get_real_time() >= (is_usable(aws) ? aws->due_at : aws->asked_at + LEAST_PAUSE))
        renew(aws);
    while (aws->is_renewing && !is_usable(aws))
        g_cond_wait(&aws->renewed, &aws->lock);
    /* Whether a key that was just given has expired is for the service to say, by its own clock. */
    if (is_usable(aws) || !aws->trouble)
        return g_atomic_rc_box_acquire(aws->key);
    return fail_null(error, FARM_ERROR_UNREACHABLE,
                     "the bucket's credentials have expired, and %s gives no new ones: %s", aws->source->name,
                     aws->trouble);
}

bool aws_note_refusal(Aws *aws, const AwsKey *key)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&aws->lock);
    aws->is_refused |= key == aws->key && !aws->source->is_fixed;
    return !aws->source->is_fixed;
}
