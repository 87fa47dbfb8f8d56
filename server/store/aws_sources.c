#include "server/store/aws_sources.h"

#include "common/base/bounds.h"
#include "common/base/child.h"
#include "common/base/json.h"
#include "common/net/authorities.h"
#include "common/net/config.h"
#include "server/store/xml.h"

#define CONTAINER_HOST "169.254.170.2"
#define INSTANCE_URL "http://169.254.169.254"

typedef struct curl_slist HeaderList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeaderList, curl_slist_free_all)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)

const char *aws_variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

static const char *variable_or(const char *name, const char *otherwise)
{
    return aws_variable(name) ? aws_variable(name) : otherwise;
}

const char *aws_domain(const char *region)
{
    return g_str_has_prefix(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}

/* GKeyFile refuses these files' comments with ';', and their nested settings. */
static char *file_setting(const char *variable, const char *usual, const char *section, const char *name)
{
    g_autofree char *path = g_build_filename(g_get_home_dir(), ".aws", usual, NULL), *text = NULL;
    g_auto(GStrv) lines =
        g_file_get_contents(variable_or(variable, path), &text, NULL, NULL) ? g_strsplit(text, "\n", -1) : NULL;
    g_autofree char *heading = g_strdup_printf("[%s]", section);
    bool is_inside = false;
    strv_each (line, lines) {
        is_inside = *line == '[' ? g_str_has_prefix(line, heading) : is_inside;
        g_auto(GStrv) pair = g_strsplit(line, "=", 2);
        if (is_inside && pair[0] && pair[1] && g_str_equal(g_strchomp(pair[0]), name))
            return g_strdup(g_strstrip(pair[1]));
    }
    return NULL;
}

char *aws_profile_setting(const char *name)
{
    const char *profile = variable_or("AWS_PROFILE", "default");
    g_autofree char *section = g_strconcat(g_str_equal(profile, "default") ? "" : "profile ", profile, NULL);
    char *value = file_setting("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile, name);
    return value ? value : file_setting("AWS_CONFIG_FILE", "config", section, name);
}

static bool is_one_word(const char *text)
{
    while (g_ascii_isgraph(*text))
        text++;
    return !*text;
}

/* The parts go into headers. No message quotes them. */
static AwsKey *key_new(const char *key_id, const char *secret, const char *session, const char *end, GError **error)
{
    if (!key_id || !secret || !*key_id || !*secret)
        return fail_null(error, FARM_ERROR_SYSTEM, "it gives no access key with its secret");
    if (!is_one_word(key_id) || (session && !is_one_word(session)))
        return fail_null(error, FARM_ERROR_SYSTEM, "its access key or session token holds a space or a line break");
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = end ? g_date_time_new_from_iso8601(end, utc) : NULL;
    if (end && !time)
        return fail_null(error, FARM_ERROR_SYSTEM, "its 'Expiration' is no ISO 8601 time");
    AwsKey *key = g_atomic_rc_box_new(AwsKey);
    *key = (AwsKey){g_strdup(key_id), g_strdup(secret), session && *session ? g_strdup(session) : NULL,
                    time ? g_date_time_to_unix(time) * G_USEC_PER_SEC : 0};
    return key;
}

static void key_clear(void *data)
{
    AwsKey *key = data;
    g_free(key->key_id);
    g_free(key->secret);
    g_free(key->session);
}

void aws_key_unref(AwsKey *key)
{
    g_atomic_rc_box_release_full(key, key_clear);
}

static AwsKey *key_from_json(const char *text, size_t size, const char *session, GError **error)
{
    g_autoptr(json_t) json = json_parse(text, size, "credentials", NULL);
    return key_new(json_text(json, "AccessKeyId"), json_text(json, "SecretAccessKey"), json_text(json, session),
                   json_text(json, "Expiration"), error);
}

typedef struct {
    const char *method;
    const char *url;
    const char *header; /* may be NULL, as may `form` */
    const char *form;
    bool is_near; /* on this machine's own link, and so behind no proxy */
} Question;

static size_t collect(char *data, size_t one G_GNUC_UNUSED, size_t size, void *reply)
{
    return g_string_append_len(reply, data, (gssize)size)->len < MIB ? size : 0;
}

static int give_up(void *stop, curl_off_t a G_GNUC_UNUSED, curl_off_t b G_GNUC_UNUSED, curl_off_t c G_GNUC_UNUSED,
                   curl_off_t d G_GNUC_UNUSED)
{
    return latch_is_set(stop);
}

static GString *ask(const AwsContext *context, const Question *question, GError **error)
{
    g_autoptr(GString) reply = g_string_new(NULL);
    g_autoptr(HeaderList) headers = question->header ? curl_slist_append(NULL, question->header) : NULL;
    g_autoptr(CURL) curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, question->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, question->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, question->is_near ? 1L : 5L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, question->is_near ? 5L : 10L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, give_up);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, context->stop);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    authorities_apply(curl, "AWS_CA_BUNDLE");
    if (question->form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, question->form);
    if (question->is_near)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK)
        return fail_null(error, FARM_ERROR_UNREACHABLE, "%s", curl_easy_strerror(result));
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    g_autoptr(GPtrArray) messages = xml_texts(reply, "Message");
    return status == 200 ? g_steal_pointer(&reply)
                         : fail_null(error, FARM_ERROR_SYSTEM, "it answered %ld: %.300s", status,
                                     messages->len ? (char *)messages->pdata[0] : "no reason");
}

/* Such a file is itself renewed, so it is read each time. */
static char *read_token(const char *path, GError **error)
{
    char *token = NULL;
    return g_file_get_contents(path, &token, NULL, error) ? g_strstrip(token) : NULL;
}

static bool has_variables(void)
{
    return aws_variable("AWS_ACCESS_KEY_ID") || aws_variable("AWS_SECRET_ACCESS_KEY");
}

static AwsKey *from_variables(const AwsContext *context G_GNUC_UNUSED, GError **error)
{
    return key_new(aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
                   aws_variable("AWS_SESSION_TOKEN"), NULL, error);
}

static bool has_web_identity(void)
{
    return aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
}

static AwsKey *from_web_identity(const AwsContext *context, GError **error)
{
    if (!aws_variable("AWS_ROLE_ARN"))
        return fail_null(error, FARM_ERROR_INVALID, "AWS_ROLE_ARN is not set");
    g_autofree char *token = read_token(aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"), error);
    if (!token)
        return NULL;
    g_autoptr(GString) form = g_string_new("Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    g_string_append_uri_escaped(form, aws_variable("AWS_ROLE_ARN"), NULL, false);
    g_string_append_uri_escaped(g_string_append(form, "&RoleSessionName="),
                                variable_or("AWS_ROLE_SESSION_NAME", "accelfarmd"), NULL, false);
    g_string_append_uri_escaped(g_string_append(form, "&WebIdentityToken="), token, NULL, false);
    g_autofree char *usual = g_strdup_printf("https://sts.%s.%s/", context->region, aws_domain(context->region));
    const char *url = variable_or("AWS_ENDPOINT_URL_STS", variable_or("AWS_ENDPOINT_URL", usual));
    g_autoptr(GString) reply = ask(context, &(Question){"POST", url, .form = form->str}, error);
    if (!reply)
        return NULL;
    g_autoptr(GPtrArray) ids = xml_texts(reply, "AccessKeyId"), secrets = xml_texts(reply, "SecretAccessKey"),
                         sessions = xml_texts(reply, "SessionToken"), ends = xml_texts(reply, "Expiration");
    return key_new(*text_list_words(ids), *text_list_words(secrets), *text_list_words(sessions), *text_list_words(ends),
                   error);
}

static const char *first_in_profile(Words names)
{
    strv_each (name, names) {
        g_autofree char *value = aws_profile_setting(name);
        if (value)
            return name;
    }
    return NULL;
}

/* Passing over these would use other credentials than the ones that were meant. */
#define UNSUPPORTED_SETTINGS "role_arn", "sso_session", "sso_start_url"

static bool has_profile(void)
{
    return first_in_profile(WORDS("aws_access_key_id", "credential_process", UNSUPPORTED_SETTINGS));
}

static AwsKey *from_process(const AwsContext *context, const char *command, GError **error)
{
    g_auto(GStrv) arguments = NULL;
    g_autofree char *complaint = NULL;
    g_autoptr(GError) cause = NULL;
    if (!g_shell_parse_argv(command, NULL, &arguments, NULL))
        return fail_null(error, FARM_ERROR_INVALID, "its credential_process is empty, or lacks a closing quote");
    Child child = {(Words)arguments, .limit = MIB, g_get_monotonic_time() + G_TIME_SPAN_MINUTE, context->stop};
    g_autoptr(GBytes) output = child_run(&child, &complaint, &cause);
    if (!output || complaint)
        return fail_null(error, FARM_ERROR_SYSTEM, "its credential_process failed: %s",
                         complaint ? complaint : cause->message);
    return key_from_json(g_bytes_get_data(output, NULL), g_bytes_get_size(output), "SessionToken", error);
}

static AwsKey *from_profile(const AwsContext *context, GError **error)
{
    if (first_in_profile(WORDS(UNSUPPORTED_SETTINGS)))
        return fail_null(error, FARM_ERROR_INVALID,
                         "roles and single sign-on are not read from a profile; name one that has "
                         "'credential_process = aws configure export-credentials --profile THAT --format process'");
    g_autofree char *key_id = aws_profile_setting("aws_access_key_id"),
                    *secret = aws_profile_setting("aws_secret_access_key"),
                    *session = aws_profile_setting("aws_session_token"),
                    *command = aws_profile_setting("credential_process");
    return command && !key_id ? from_process(context, command, error) : key_new(key_id, secret, session, NULL, error);
}

static bool has_container(void)
{
    return aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") || aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

/* The hosts of ECS and EKS. */
static bool is_near(const char *url)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    const char *host = uri ? g_uri_get_host(uri) : NULL;
    return host &&
           (config_is_loopback(host) || text_is_among(host, WORDS(CONTAINER_HOST, "169.254.170.23", "fd00:ec2::23")));
}

static AwsKey *from_container(const AwsContext *context, GError **error)
{
    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    g_autofree char *url = path ? g_strconcat("http://" CONTAINER_HOST, path, NULL)
                                : g_strdup(aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    if (!is_near(url) && !g_str_has_prefix(url, "https://"))
        return fail_null(error, FARM_ERROR_INVALID, "its address must be https, or on loopback, or that of ECS or EKS");
    const char *file = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    g_autofree char *token =
        file ? read_token(file, error) : g_strdup(variable_or("AWS_CONTAINER_AUTHORIZATION_TOKEN", ""));
    if (!token)
        return NULL;
    if (strpbrk(token, "\r\n"))
        return fail_null(error, FARM_ERROR_INVALID, "its authorization token holds a line break");
    g_autofree char *header = *token ? g_strconcat("Authorization: ", token, NULL) : NULL;
    g_autoptr(GString) reply = ask(context, &(Question){"GET", url, header, .is_near = is_near(url)}, error);
    return reply ? key_from_json(reply->str, reply->len, "Token", error) : NULL;
}

static bool has_instance(void)
{
    return g_ascii_strcasecmp(variable_or("AWS_EC2_METADATA_DISABLED", ""), "true") != 0;
}

static GString *ask_instance(const AwsContext *context, const char *method, const char *path, const char *header,
                             GError **error)
{
    g_autofree char *url =
        g_build_path("/", variable_or("AWS_EC2_METADATA_SERVICE_ENDPOINT", INSTANCE_URL), path, NULL);
    GString *reply = ask(context, &(Question){method, url, header, *method == 'P' ? "" : NULL, true}, error);
    return reply ? g_string_truncate(reply, strlen(g_strchomp(reply->str))) : NULL;
}

static AwsKey *from_instance(const AwsContext *context, GError **error)
{
    const char *roles = "latest/meta-data/iam/security-credentials/";
    g_autoptr(GString) token =
        ask_instance(context, "PUT", "latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60", error);
    if (!token || !is_one_word(token->str))
        return token ? fail_null(error, FARM_ERROR_SYSTEM, "it gives no token") : NULL;
    g_string_prepend(token, "X-aws-ec2-metadata-token: ");
    g_autoptr(GString) role = ask_instance(context, "GET", roles, token->str, error);
    g_autoptr(GString) reply =
        role ? ask_instance(context, "GET", g_string_prepend(role, roles)->str, token->str, error) : NULL;
    return reply ? key_from_json(reply->str, reply->len, "Token", error) : NULL;
}

const AwsSource *aws_source_find(void)
{
    static const AwsSource sources[] = {
        {"AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", has_variables, from_variables, .is_fixed = true},
        {"the web identity in AWS_WEB_IDENTITY_TOKEN_FILE", has_web_identity, from_web_identity},
        {"the AWS profile", has_profile, from_profile},
        {"the container's endpoint for AWS credentials", has_container, from_container},
        {"the instance's metadata service", has_instance, from_instance, .is_guess = true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
        if (sources[i].is_set_up())
            return &sources[i];
    return NULL;
}
