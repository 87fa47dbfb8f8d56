#include "server/sources/url.h"

#include "common/base/text.h"

#include <string.h>

#define MAX_URL_LENGTH 2048
#define MAX_QUERY_LENGTH 8192
#define USER "(?<user>\\w[\\w.-]*@)"
#define HOST "(?<host>[a-z0-9][\\w.-]*|\\[[0-9a-f:.]+\\])"

/* The last is scp's form, which git takes for SSH. */
static const char forms[] = "^(?:(?<scheme>https?|git)://" HOST "(?<port>:\\d{1,5})?(?<path>/.*)?"
                            "|(?<scheme>ssh)://" USER "?" HOST "(?<port>:\\d{1,5})?(?<path>/.*)?"
                            "|(?<scheme>file)://(?<path>/.*)|" USER HOST ":(?<path>[^-:].*)?)$";
static const char ambiguous[] = "[\\x00-\\x1f\\x7f\\\\?#;]|%(2e|2f|5c|25|3b|[01].)|(^|[/:])\\.\\.?(/|$)";

static char *part(const GMatchInfo *match, const char *name, bool lower)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);
    return lower ? g_ascii_strdown(text ? text : "", -1) : g_strdup(text ? text : "");
}

static char *assemble(const GMatchInfo *match)
{
    g_autofree char *scheme = part(match, "scheme", true);
    g_autofree char *user = part(match, "user", false);
    g_autofree char *host = part(match, "host", true);
    g_autofree char *port = part(match, "port", false);
    g_autofree char *given = part(match, "path", false);
    g_autofree char *service = g_strconcat(scheme, port, NULL);
    g_autoptr(GString) path = g_string_new(given);
    while (g_string_replace(path, "//", "/", 0) > 0)
        continue;
    /* Without its slash, "file:///" would be no address, and "user@host:/" would mean a home folder. */
    bool is_root = path->len == 1 && (!*scheme || !*host);
    if (g_str_has_suffix(path->str, "/") && !is_root)
        g_string_truncate(path, path->len - 1);
    if (!*scheme)
        return g_strconcat(user, host, ":", path->str, NULL);
    bool usual = g_strv_contains(WORDS("http:80", "https:443", "ssh:22", "git:9418"), service);
    return g_strconcat(scheme, "://", user, host, usual ? "" : port, path->str, NULL);
}

char *url_normalise(const char *url, GError **error)
{
    g_autoptr(GRegex) regex = g_regex_new(forms, G_REGEX_CASELESS | G_REGEX_DUPNAMES, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (strlen(url) <= MAX_URL_LENGTH && g_utf8_validate(url, -1, NULL) && g_regex_match(regex, url, 0, &match) &&
        !g_regex_match_simple(ambiguous, url, G_REGEX_CASELESS, 0))
        return assemble(match);
    if (strpbrk(url, "@?"))
        fail(error, FARM_ERROR_INVALID,
             "a git URL must hold no user, password or query; accelfarmd takes secrets with --allow-git "
             "PREFIX,credentials=FILE");
    else
        fail(error, FARM_ERROR_INVALID,
             "'%.200s' is no git URL; write https://HOST/PATH, ssh://USER@HOST/PATH or file:///PATH, without '..'",
             url);
    return NULL;
}

char *url_of_submodule(const char *base, const char *url, GError **error)
{
    if (!g_str_has_prefix(url, "./") && !g_str_has_prefix(url, "../")) {
        /* Whoever added the submodule often left their own name in it. */
        g_autoptr(GRegex) user = g_regex_new("^(https?://)[^/]*@", G_REGEX_RAW, 0, NULL);
        g_autofree char *anonymous = g_regex_replace(user, url, -1, 0, "\\1", 0, NULL);
        return url_normalise(anonymous ? anonymous : url, error);
    }
    const char *authority = strstr(base, "://");
    size_t root = (size_t)((authority ? strchrnul(authority + 3, '/') : strchr(base, ':') + 1) - base);
    g_autoptr(GString) joined = g_string_new(base);
    for (; g_str_has_prefix(url, "./") || g_str_has_prefix(url, "../"); url = strchr(url, '/') + 1) {
        const char *slash = strrchr(joined->str + root, '/');
        if (url[1] == '.')
            g_string_truncate(joined, slash ? (size_t)(slash - joined->str) : root);
    }
    g_string_append(g_string_append(joined, g_str_has_suffix(joined->str, ":") ? "" : "/"), url);
    return url_normalise(joined->str, error);
}

char *url_of_file(const char *url, GError **error)
{
    g_autofree char *bare = g_strndup(url, strcspn(url, "?#"));
    g_autofree char *query = g_strndup(url + strlen(bare), strcspn(url + strlen(bare), "#"));
    g_autofree char *normal = url_normalise(bare, NULL);
    if (normal && (url_is_http(normal) || url_path(normal)) && strlen(query) <= MAX_QUERY_LENGTH &&
        g_regex_match_simple("^[!-~]*\\z", query, G_REGEX_RAW, 0)) {
        bool lost_slash = g_str_has_suffix(bare, "/") && !g_str_has_suffix(normal, "/");
        return g_strconcat(normal, lost_slash ? "/" : "", query, NULL);
    }
    return fail_null(error, FARM_ERROR_INVALID,
                     "a file's address must be https://HOST/PATH, http://HOST/PATH or file:///PATH, with no user or "
                     "password, and with no '..', ';' or encoded '/', '.' or '%%' in its path");
}

/* What follows the prefix, or NULL for an address elsewhere. */
static const char *rest_below(const char *url, const char *prefix)
{
    const char *authority = strstr(prefix, "://");
    /* "host.git" is another host than "host". */
    bool has_path = !authority || strchr(authority + 3, '/');
    size_t length = strlen(prefix) - (has_path && g_str_has_suffix(prefix, ".git") ? strlen(".git") : 0);
    if (strncmp(url, prefix, length) != 0)
        return NULL;
    const char *rest = url + length + (has_path && g_str_has_prefix(url + length, ".git") ? strlen(".git") : 0);
    return !*rest || *rest == '/' || prefix[length - 1] == ':' || g_str_has_suffix(prefix, "/") ? rest : NULL;
}

bool url_is_below(const char *url, const char *prefix)
{
    return rest_below(url, prefix);
}

char *url_move(const char *url, const char *prefix, const char *mirror)
{
    const char *rest = rest_below(url, prefix);
    bool is_open = !*rest || g_str_has_suffix(mirror, "/") || g_str_has_suffix(mirror, ":");
    return g_strconcat(mirror, is_open ? "" : "/", rest + (*rest == '/'), NULL);
}

const char *url_path(const char *url)
{
    return g_str_has_prefix(url, "file://") ? url + strlen("file://") : NULL;
}

bool url_is_http(const char *url)
{
    return g_str_has_prefix(url, "http://") || g_str_has_prefix(url, "https://");
}
