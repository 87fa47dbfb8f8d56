#include "server/web/pages.h"

#include "common/base/path.h"
#include "server/web/assets.h"

#include <string.h>

#define COMMON_POLICY                                                                                                  \
    "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "                                \
    "require-trusted-types-for 'script'; trusted-types 'none'; "
#define INERT_POLICY "default-src 'none'; sandbox"

static const struct {
    const char *extension;
    const char *media_type;
} kinds[] = {
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

static const char *asset_text(const char *name)
{
    const Asset *asset = assets;
    while (asset->name && !g_str_equal(asset->name, name))
        asset++;
    return asset->text;
}

/* Replaces each "{{NAME}}". One pass leaves such marks in the values alone. */
static char *fill(const char *name, const json_t *values)
{
    GString *page = g_string_new(NULL);
    const char *rest = asset_text(name);
    for (const char *open, *close; (open = strstr(rest, "{{")) && (close = strstr(open, "}}")); rest = close + 2) {
        g_autofree char *key = g_strndup(open + 2, (size_t)(close - open - 2));
        g_autofree char *value = g_markup_escape_text(json_text_or(values, key, ""), -1);
        g_string_append(g_string_append_len(page, rest, open - rest), value);
    }
    return g_string_free(g_string_append(page, rest), false);
}

static bool reply_page(Request *request, unsigned status, char *page, const char *policy)
{
    reply_text(request, status, "text/html; charset=utf-8", page);
    reply_header(request, "Content-Security-Policy", policy);
    reply_header(request, "Referrer-Policy", "no-referrer");
    reply_header(request, "Cross-Origin-Opener-Policy", "same-origin");
    return true;
}

bool handle_page(Request *request, GError **error G_GNUC_UNUSED)
{
    g_autoptr(json_t) values = json_pack("{ss ss ss}", "namespace", request->namespace, "key", request->key->name,
                                         "version", ACCELFARM_VERSION);
    return reply_page(request, MHD_HTTP_OK, fill("frame.html", values),
                      COMMON_POLICY "script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'");
}

bool handle_asset(Request *request, GError **error)
{
    const char *name = request->subject, *text = asset_text(name);
    for (size_t i = 0; text && i < G_N_ELEMENTS(kinds); i++)
        if (g_str_equal(path_extension(name), kinds[i].extension))
            return reply_bytes(request, MHD_HTTP_OK, kinds[i].media_type, g_bytes_new_static(text, strlen(text)));
    return fail(error, FARM_ERROR_NOT_FOUND, "the pages have no file '%.200s'", name);
}

/* How a policy admits the page's one element between those tags. */
static char *element_digest(const char *page, const char *open, const char *close)
{
    const char *start = strstr(page, open) + strlen(open);
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const uint8_t *)start, (size_t)(strstr(start, close) - start));
    return g_base64_encode(hash, sizeof hash);
}

bool pages_reply_problem(Request *request, unsigned status, const char *detail)
{
    bool at_login = request->route && g_str_equal(request->route->pattern, "/login");
    bool shows_login = status == MHD_HTTP_UNAUTHORIZED || at_login;
    bool is_first_visit = shows_login && !at_login && !request->by_cookie && !request_header(request, "authorization");
    /* A login ends in a GET, which the target of a form does not take. */
    const char *wanted = at_login                                      ? request_parameter(request, "to")
                         : g_str_equal(request->message.method, "GET") ? request->message.target
                                                                       : NULL;
    g_autofree char *to = g_uri_escape_string(wanted ? wanted : "/", NULL, false);
    /* It goes into a command that the reader will run. */
    bool at_job = wanted && g_regex_match_simple("^/jobs/[0-9a-f]+$", wanted, G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0);
    g_autoptr(json_t) values = json_pack("{ss ss ss ss ss ss}", "job", at_job ? path_name(wanted) : "", "kind",
                                         shows_login ? "login" : "failure", "title",
                                         shows_login ? "Log in" : MHD_get_reason_phrase_for(status), "detail",
                                         is_first_visit ? "" : detail, "to", to, "request", request->id);
    char *page = fill("problem.html", values);
    g_autofree char *style = element_digest(page, "<style>", "</style>");
    g_autofree char *script = element_digest(page, "<script>", "</script>");
    g_autofree char *policy =
        g_strdup_printf(COMMON_POLICY "img-src data:; style-src 'sha256-%s'; script-src 'sha256-%s'", style, script);
    return reply_page(request, status, page, policy);
}

bool pages_reply_download(Request *request, const char *name, int fd, int64_t size)
{
    g_autofree char *encoded = g_uri_escape_string(name, NULL, false);
    g_autofree char *disposition = g_strconcat("attachment; filename*=UTF-8''", encoded, NULL);
    reply_with(request, MHD_HTTP_OK, BYTES_TYPE, MHD_create_response_from_fd64((uint64_t)size, fd));
    reply_header(request, "Content-Disposition", disposition);
    reply_header(request, "Content-Security-Policy", INERT_POLICY);
    return true;
}
