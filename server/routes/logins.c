#include "server/routes/routes.h"

#include "server/auth/token.h"
#include "server/http/admission.h"
#include "server/http/journal.h"
#include "server/http/session.h"
#include "server/routes/views.h"

#define LINK_SECONDS 300

bool handle_login_create(Request *request, GError **error)
{
    g_autofree char *code = token_generate();
    g_autofree char *id = token_id(code);
    g_autofree char *target = g_strconcat("/login?code=", code, NULL);
    return sessions_add(request->db, id, "link", request->public_key,
                        g_get_real_time() + LINK_SECONDS * G_TIME_SPAN_SECOND, error) &&
           reply_json(request, MHD_HTTP_CREATED,
                      json_pack("{so si}", "url", view_url(request->services, target), "expires_in", LINK_SECONDS));
}

/* To a browser, "//host" and "/\host" are other sites. */
static bool is_own_page(const char *target)
{
    return target && g_regex_match_simple("^/(\\w[!-~]*|\\?[!-~]*)?$", target, G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0);
}

static void redirect(Request *request, const char *target)
{
    reply_text(request, MHD_HTTP_SEE_OTHER, "text/plain", g_strdup(""));
    reply_header(request, "Location", is_own_page(target) ? target : "/");
}

static bool log_in(Request *request, const char *target, GError **error)
{
    g_autofree char *cookie = session_begin(request, error);
    if (!cookie)
        return false;
    journal_audit(request, "session.begin", NULL, "logged in to the status pages");
    redirect(request, target);
    reply_header(request, "Set-Cookie", cookie);
    return true;
}

bool handle_login_by_link(Request *request, GError **error)
{
    const char *code = request_parameter(request, "code");
    g_autofree char *id = code && g_str_equal(request->message.method, "GET") ? token_id(code) : NULL;
    g_autoptr(Key) link = id ? sessions_take(request->db, id, "link", error) : NULL;
    /* A browser opens the link again from its history, or from the terminal. */
    g_autoptr(Key) session =
        link && !link->public_key && session_is_presented(request) ? session_find_key(request, NULL) : NULL;
    if (session) {
        redirect(request, request_parameter(request, "to"));
        return true;
    }
    if (!id || (link && !link->public_key))
        return fail(error, FARM_ERROR_UNAUTHENTICATED,
                    "this login link has been used, or has expired; 'accelfarm web' prints a new one");
    return link && admission_check_key(request, link->public_key, error) &&
           log_in(request, request_parameter(request, "to"), error);
}

static bool check_own_form(const Request *request, GError **error)
{
    const char *site = request_header(request, "sec-fetch-site");
    return !site || g_str_equal(site, "same-origin") ||
           fail(error, FARM_ERROR_FORBIDDEN, "this form was sent from another site");
}

bool handle_login_by_token(Request *request, GError **error)
{
    g_autoptr(GHashTable) form = g_uri_parse_params(request->body->str, -1, "&", G_URI_PARAMS_WWW_FORM, NULL);
    char *token = form ? g_hash_table_lookup(form, "token") : NULL;
    if (!token)
        return fail(error, FARM_ERROR_INVALID, "the body must be a form with a 'token'");
    return check_own_form(request, error) && admission_check_token(request, g_strstrip(token), ROLES_READING, error) &&
           log_in(request, request_parameter(request, "to"), error);
}

bool handle_logout(Request *request, GError **error)
{
    g_autofree char *cookie = check_own_form(request, error) ? session_end(request, error) : NULL;
    if (!cookie)
        return false;
    redirect(request, "/");
    reply_header(request, "Set-Cookie", cookie);
    return true;
}
