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
 * prefixes, so mirror.c follows those itself. A lock may pin a commit that no ref leads to any more. */
static const char git_settings[] = "[safe]\ndirectory = *\n"
                                   "[fetch]\nunpackLimit = 1\n"
                                   "[gc]\nautoDetach = false\npruneExpire = never\n"
                                   "[http]\nfollowRedirects = false\nlowSpeedLimit = 1\nlowSpeedTime = 60\n";

static const char *const options[] = {[RULE_GIT] = "--allow-git", [RULE_URL] = "--allow-url"};

typedef struct {
    RuleKind kind;
    char *prefix, *namespace;
    char *mirror, *credentials; /* may be NULL */
} Rule;

struct Progress {
    const char *namespace, *name;
    char *address, *folder;
    int64_t size_before; /* of the folder */
    _Atomic int64_t counted;
};

struct Access {
    const Storage *storage;
    char *folder;
    GPtrArray *rules;
    int seconds;
    const Latch *stop;
    GMutex lock;
    GPtrArray *visits; /* the Progress of each */
};

static void rule_free(void *data)
{
    Rule *rule = data;
    g_free(rule->prefix);
    g_free(rule->namespace);
    g_free(rule->mirror);
    g_free(rule->credentials);
    g_free(rule);
}

void access_free(Access *access)
{
    g_free(access->folder);
    g_ptr_array_unref(access->rules);
    g_ptr_array_unref(access->visits);
    g_mutex_clear(&access->lock);
    g_free(access);
    git_libgit2_shutdown();
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Access, access_free)

char *access_header(const char *credentials, GError **error)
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

static bool check_credentials(const Rule *rule, GError **error)
{
    if (access(rule->credentials, R_OK) < 0)
        return fail(error, FARM_ERROR_INVALID, "cannot read the file that 'credentials' names");
    if (!url_is_http(rule->mirror ? rule->mirror : rule->prefix))
        return true;
    g_autofree char *header = access_header(rule->credentials, error);
    return header;
}

static char *read_address(RuleKind kind, const char *text, GError **error)
{
    g_autofree char *file = kind == RULE_URL ? url_of_file(text, error) : NULL;
    if (file && strchr(file, '?'))
        return fail_null(error, FARM_ERROR_INVALID, "a prefix must hold no query");
    return file || kind == RULE_GIT ? url_normalise(text, error) : NULL;
}

static bool set_part(Rule *rule, const char *part, GError **error)
{
    const char *value = strchr(part, '=') ? strchr(part, '=') + 1 : "";
    if (g_str_has_prefix(part, "mirror=") && !rule->mirror)
        return (rule->mirror = read_address(rule->kind, value, error));
    if (g_str_has_prefix(part, "credentials=") && !rule->credentials)
        return (rule->credentials = g_canonicalize_filename(value, NULL));
    if (g_str_has_prefix(part, "namespace=") && !rule->namespace)
        return text_check_name("a namespace", rule->namespace = g_strdup(value), error);
    return fail(error, FARM_ERROR_INVALID, "write PREFIX[,mirror=URL][,namespace=NAME][,credentials=FILE]");
}

static bool add_rule(Access *access, RuleKind kind, const char *option, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(*option ? option : ",", ",", -1);
    Rule *rule = g_new(Rule, 1);
    *rule = (Rule){kind, read_address(kind, parts[0], error)};
    g_ptr_array_add(access->rules, rule);
    if (!rule->prefix)
        return false;
    strv_each (part, parts + 1)
        if (!set_part(rule, part, error))
            return false;
    if (!rule->namespace)
        rule->namespace = g_strdup(DEFAULT_NAMESPACE);
    return !rule->credentials || check_credentials(rule, error);
}

static bool add_rules(Access *access, RuleKind kind, Words values, GError **error)
{
    strv_each (value, values) {
        g_autoptr(GError) cause = NULL;
        if (!add_rule(access, kind, value, &cause))
            return fail(error, FARM_ERROR_INVALID, "%s: %s", options[kind], cause->message);
    }
    return true;
}

Access *access_new(const Storage *storage, const char *folder, Words git, Words urls, int seconds, const Latch *stop,
                   GError **error)
{
    git_libgit2_init();
    /* The settings of the daemon's user, such as core.autocrlf, must not change what a commit holds. */
    for (int level = GIT_CONFIG_LEVEL_SYSTEM; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
        git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
    g_autoptr(Access) access = g_new(Access, 1);
    *access = (Access){storage, g_strdup(folder),           g_ptr_array_new_with_free_func(rule_free), seconds,
                       stop,    .visits = g_ptr_array_new()};
    g_mutex_init(&access->lock);
    if (!add_rules(access, RULE_GIT, git, error) || !add_rules(access, RULE_URL, urls, error))
        return NULL;
    auto_fd int made = fs_make_folder(folder, 0700, error);
    g_autofree char *settings = path_join(folder, ".gitconfig");
    return made >= 0 && fs_write_secret(settings, git_settings, error) ? g_steal_pointer(&access) : NULL;
}

void access_list_credentials(const Access *access, GPtrArray *paths)
{
    list_each (const Rule, rule, access->rules)
        if (rule->credentials)
            text_list_add_once(paths, rule->credentials);
}

static bool applies(const Rule *rule, RuleKind kind, const char *namespace)
{
    return rule->kind == kind && g_str_equal(rule->namespace, namespace);
}

GPtrArray *access_list_local(const Access *access, const char *namespace)
{
    GPtrArray *prefixes = text_list_new();
    list_each (const Rule, rule, access->rules)
        if (applies(rule, RULE_GIT, namespace) && url_path(rule->prefix))
            text_list_add_once(prefixes, rule->prefix);
    return prefixes;
}

json_t *access_progress(Access *access, const char *namespace, const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&access->lock);
    list_each (const Progress, progress, access->visits) {
        if (!progress->address || g_strcmp0(progress->name, name) != 0 || !g_str_equal(progress->namespace, namespace))
            continue;
        int64_t grown = progress->folder ? fs_measure(progress->folder, INT64_MAX) - progress->size_before : 0;
        return json_pack("{so sI}", "address", json_from_bytes(progress->address), "bytes",
                         (json_int_t)(MAX(grown, 0) + progress->counted));
    }
    return json_object();
}

Visit *visit_begin(Access *access, const char *namespace, const char *name, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&access->lock);
    if (access->visits->len == MAX_VISITS)
        return fail_null(error, FARM_ERROR_CONFLICT,
                         "%d requests are waiting for other servers already; ask again shortly", MAX_VISITS);
    Visit *visit = g_new(Visit, 1);
    *visit = (Visit){access,
                     access->storage,
                     namespace,
                     access->folder,
                     access->stop,
                     g_get_real_time(),
                     g_get_monotonic_time() + access->seconds * G_TIME_SPAN_SECOND,
                     g_new(Progress, 1)};
    *visit->progress = (Progress){namespace, name};
    g_ptr_array_add(access->visits, visit->progress);
    return visit;
}

void visit_end(Visit *visit)
{
    g_mutex_lock(&visit->access->lock);
    g_ptr_array_remove_fast(visit->access->visits, visit->progress);
    g_mutex_unlock(&visit->access->lock);
    g_free(visit->progress->address);
    g_free(visit->progress->folder);
    g_free(visit->progress);
    g_free(visit);
}

void visit_announce(const Visit *visit, const char *address, const char *folder)
{
    Progress *progress = visit->progress;
    int64_t size = folder ? fs_measure(folder, INT64_MAX) : 0;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&visit->access->lock);
    g_free(progress->address);
    g_free(progress->folder);
    *progress = (Progress){progress->namespace, progress->name, g_strdup(address), g_strdup(folder), size};
}

void visit_count(const Visit *visit, size_t bytes)
{
    visit->progress->counted += (int64_t)bytes;
}

bool visit_wait(const Visit *visit, int64_t milliseconds, GError **error)
{
    if (milliseconds > (visit->deadline - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND)
        return fail(error, FARM_ERROR_SOURCE,
                    "the server did not finish in time; accelfarmd's --git-timeout allows more");
    return !latch_wait(visit->stop, (int)milliseconds) || fail(error, FARM_ERROR_CANCELLED, "the farm is stopping");
}

/* The rule with the longest prefix that `url` lies below; or with the longest such mirror. */
static const Rule *find_rule(const Visit *visit, RuleKind kind, const char *url, bool by_mirror)
{
    const Rule *best = NULL;
    size_t longest = 0;
    list_each (const Rule, rule, visit->access->rules) {
        const char *start = by_mirror ? rule->mirror : rule->prefix;
        if (start && applies(rule, kind, visit->namespace) && url_is_below(url, start) && strlen(start) > longest) {
            best = rule;
            longest = strlen(start);
        }
    }
    return best;
}

bool visit_allows(const Visit *visit, RuleKind kind, const char *url, GError **error)
{
    bool usual = g_str_equal(visit->namespace, DEFAULT_NAMESPACE);
    return find_rule(visit, kind, url, false) ||
           fail(error, FARM_ERROR_FORBIDDEN,
                "this farm may not fetch from there; start accelfarmd with %s %s%s%s, or a shorter prefix",
                options[kind], url, usual ? "" : ",namespace=", usual ? "" : visit->namespace);
}

char *visit_locate(const Visit *visit, RuleKind kind, const char *url, const char **credentials, GError **error)
{
    const Rule *rule = find_rule(visit, kind, url, false), *mirroring = find_rule(visit, kind, url, true);
    bool has_arrived = mirroring && (!rule || strlen(mirroring->mirror) > strlen(rule->prefix));
    if (has_arrived)
        rule = mirroring;
    if (!rule) {
        visit_allows(visit, kind, url, error);
        return NULL;
    }
    if (credentials)
        *credentials = rule->credentials;
    return rule->mirror && !has_arrived ? url_move(url, rule->prefix, rule->mirror) : g_strdup(url);
}
