#include "server/sources/access.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/db/keys.h"
#include "server/sources/url.h"

#include <git2.h>
#include <string.h>
#include <unistd.h>

#define MAX_VISITS 48

/* A pack appears whole or not at all, so a commit that a mirror has is complete. A redirect could leave the allowed
 * prefixes, so mirror.c follows those itself. */
static const char git_settings[] = "[safe]\ndirectory = *\n"
                                   "[fetch]\nunpackLimit = 1\n"
                                   "[gc]\nautoDetach = false\n"
                                   "[http]\nfollowRedirects = false\nlowSpeedLimit = 1\nlowSpeedTime = 60\n";

struct GitAccess {
    const Storage *storage;
    char *folder;
    json_t *rules; /* of "prefix", "namespace" and perhaps "credentials" */
    int seconds;
    const Latch *stop;
    int visits;
};

void git_access_free(GitAccess *access)
{
    g_free(access->folder);
    json_decref(access->rules);
    g_free(access);
    git_libgit2_shutdown();
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GitAccess, git_access_free)

char *git_access_header(const char *credentials, GError **error)
{
    g_autoptr(GBytes) contents = fs_read_file(AT_FDCWD, credentials, 16 * KIB, NULL);
    size_t size = contents ? g_bytes_get_size(contents) : 0;
    g_autofree char *text = g_strstrip(g_strndup(size ? g_bytes_get_data(contents, NULL) : "", size));
    if (!strchr(text, ':') || strchr(text, '\n'))
        return fail_null(error, FARM_ERROR_SOURCE,
                         "the farm's file of credentials must be readable, and one line of USER:PASSWORD");
    g_autofree char *encoded = g_base64_encode((const uint8_t *)text, strlen(text));
    return g_strconcat("Authorization: Basic ", encoded, NULL);
}

static bool set_credentials(json_t *rule, const char *path, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    if (!g_utf8_validate(absolute, -1, NULL) || access(absolute, R_OK) < 0)
        return fail(error, FARM_ERROR_INVALID, "cannot read the file that 'credentials' names");
    json_object_set_new(rule, "credentials", json_string(absolute));
    if (!url_is_http(json_text(rule, "prefix")))
        return true;
    g_autofree char *header = git_access_header(absolute, error);
    return header;
}

static bool add_rule(GitAccess *access, const char *option, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(*option ? option : ",", ",", -1);
    g_autofree char *prefix = url_normalise(parts[0], error);
    if (!prefix)
        return false;
    json_t *rule = json_pack("{ss ss}", "prefix", prefix, "namespace", DEFAULT_NAMESPACE);
    json_array_append_new(access->rules, rule);
    strv_each (part, parts + 1) {
        const char *value = strchr(part, '=') ? strchr(part, '=') + 1 : "";
        if (g_str_has_prefix(part, "namespace=")) {
            if (!text_check_name("a namespace", value, error))
                return false;
            json_object_set_new(rule, "namespace", json_string(value));
        } else if (!g_str_has_prefix(part, "credentials=")) {
            return fail(error, FARM_ERROR_INVALID, "write PREFIX[,namespace=NAME][,credentials=FILE]");
        } else if (!set_credentials(rule, value, error)) {
            return false;
        }
    }
    return true;
}

GitAccess *git_access_new(const Storage *storage, const char *folder, Words rules, int seconds, const Latch *stop,
                          GError **error)
{
    git_libgit2_init();
    /* The settings of the daemon's user, such as core.autocrlf, must not change what a commit holds. */
    for (int level = GIT_CONFIG_LEVEL_SYSTEM; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
        git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
    g_autoptr(GitAccess) access = g_new(GitAccess, 1);
    *access = (GitAccess){storage, g_strdup(folder), json_array(), seconds, stop, 0};
    strv_each (rule, rules) {
        g_autoptr(GError) cause = NULL;
        if (!add_rule(access, rule, &cause))
            return fail_null(error, FARM_ERROR_INVALID, "--allow-git: %s", cause->message);
    }
    auto_fd int made = fs_make_folder(folder, 0700, error);
    g_autofree char *settings = path_join(folder, ".gitconfig");
    return made >= 0 && fs_write_secret(settings, git_settings, error) ? g_steal_pointer(&access) : NULL;
}

void git_access_list_credentials(const GitAccess *access, GPtrArray *paths)
{
    json_each (rule, access->rules)
        if (json_text(rule, "credentials"))
            text_list_add_once(paths, json_text(rule, "credentials"));
}

Visit *visit_begin(GitAccess *access, const char *namespace, GError **error)
{
    g_autoptr(Visit) visit = g_new(Visit, 1);
    *visit = (Visit){access,
                     access->storage,
                     namespace,
                     access->folder,
                     access->stop,
                     g_get_real_time(),
                     g_get_monotonic_time() + access->seconds * G_TIME_SPAN_SECOND};
    if (g_atomic_int_add(&access->visits, 1) < MAX_VISITS)
        return g_steal_pointer(&visit);
    return fail_null(error, FARM_ERROR_CONFLICT, "%d requests are waiting for git servers already; ask again shortly",
                     MAX_VISITS);
}

void visit_end(Visit *visit)
{
    g_atomic_int_add(&visit->access->visits, -1);
    g_free(visit);
}

bool visit_allows(const Visit *visit, const char *url, const char **credentials, GError **error)
{
    const json_t *best = NULL;
    json_each (rule, visit->access->rules) {
        const char *prefix = json_text(rule, "prefix");
        if (g_str_equal(json_text(rule, "namespace"), visit->namespace) && url_is_below(url, prefix) &&
            strlen(prefix) > strlen(json_text_or(best, "prefix", "")))
            best = rule;
    }
    if (credentials)
        *credentials = json_text(best, "credentials");
    bool usual = g_str_equal(visit->namespace, DEFAULT_NAMESPACE);
    return best || fail(error, FARM_ERROR_FORBIDDEN,
                        "this farm may not fetch from there; start accelfarmd with --allow-git %s%s%s, or a shorter "
                        "prefix",
                        url, usual ? "" : ",namespace=", usual ? "" : visit->namespace);
}
