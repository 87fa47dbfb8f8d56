#include "server/sources/mirror.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/fetch.h"
#include "server/sources/url.h"
#include "server/sources/web.h"

#include <string.h>

/* The server's HEAD. As a pattern it may match nothing, so a server whose HEAD leads nowhere is no failure. */
#define REMOTE_HEAD "refs/remote/HEAD"
#define USUAL_REFS "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD*:" REMOTE_HEAD "*"
#define FETCH "fetch", "--quiet", "--no-tags", "--update-shallow"
#define MAX_REFS 500000

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_odb, git_odb_free)

bool mirror_fail(GError **error)
{
    return fail(error, FARM_ERROR_SOURCE, "%s", git_error_last() ? git_error_last()->message : "libgit2 failed");
}

void mirror_free(Mirror *mirror)
{
    git_repository_free(mirror->repository);
    g_free(mirror->url);
    g_free(mirror->address);
    g_free(mirror->folder);
    g_strfreev(mirror->environment);
    g_free(mirror);
}

/* Nothing of the daemon's user gets in, such as a credential helper or an SSH agent: those would serve any namespace.
 */
static GStrv plain_environment(const Visit *visit)
{
    GStrv environment = g_strdupv((char **)WORDS("GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C",
                                                 "GIT_ALLOW_PROTOCOL=http:https:ssh:git:file"));
    strv_each (name,
               WORDS("PATH", "http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY", "GIT_SSL_CAINFO"))
        if (g_getenv(name))
            environment = g_environ_setenv(environment, name, g_getenv(name), true);
    return g_environ_setenv(environment, "HOME", visit->folder, true);
}

/* Secrets go in the environment, because every user of the machine can read a command line. */
static GStrv fetch_environment(const Mirror *mirror, const char *url, const char *credentials, GError **error)
{
    g_autofree char *header = credentials && url_is_http(url) ? access_header(credentials, error) : g_strdup("");
    if (!header)
        return NULL;
    g_autofree char *identity = g_shell_quote(credentials ? credentials : "none");
    g_autofree char *ssh =
        g_strconcat("ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityFile=", identity,
                    " -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=../known_hosts", NULL);
    GStrv environment = g_environ_setenv(g_strdupv(mirror->environment), "GIT_SSH_COMMAND", ssh, true);
    return g_environ_setenv(environment, "ACCELFARM_HEADER", header, true);
}

static int lock(const Mirror *mirror, GError **error)
{
    g_autofree char *path = g_strconcat(mirror->folder, ".lock", NULL);
    for (;;) {
        g_autoptr(GError) cause = NULL;
        int fd = fs_lock(path, &cause);
        if (fd >= 0)
            return fd;
        if (error_is(cause, FARM_ERROR_CONFLICT) ? !visit_wait(mirror->visit, 20, error) : !fail_with(error, &cause))
            return -1;
    }
}

static bool open_repository(Mirror *mirror, GError **error)
{
    if (git_repository_open_bare(&mirror->repository, mirror->folder) == 0)
        return true;
    auto_fd int held = lock(mirror, error);
    return held >= 0 && (git_repository_init(&mirror->repository, mirror->folder, true) == 0 || mirror_fail(error));
}

/* git finds a folder's ".git" by itself, but does not look for one without. */
static char *locate(const Visit *visit, const char *url, const char **credentials, GError **error)
{
    char *address = visit_locate(visit, RULE_GIT, url, credentials, error);
    if (address && url_path(address) && g_str_has_suffix(address, ".git") &&
        !g_file_test(url_path(address), G_FILE_TEST_EXISTS))
        address[strlen(address) - strlen(".git")] = '\0';
    return address;
}

static Mirror *open_copy(const Visit *visit, const char *url, bool is_shallow, GError **error)
{
    if (!visit_allows(visit, RULE_GIT, url, error))
        return NULL;
    g_autofree char *subject = g_strconcat(is_shallow ? "shallow " : "", url, NULL);
    g_autoptr(Mirror) mirror = g_new(Mirror, 1);
    *mirror = (Mirror){visit,
                       g_strdup(url),
                       locate(visit, url, NULL, NULL),
                       is_shallow,
                       notes_open(visit, subject, error),
                       plain_environment(visit)};
    mirror->git = (GitProgram){mirror->folder, (Words)mirror->environment, visit->deadline, visit->stop};
    return mirror->folder && open_repository(mirror, error) ? g_steal_pointer(&mirror) : NULL;
}

Mirror *mirror_open(const Visit *visit, const char *url, GError **error)
{
    return open_copy(visit, url, false, error);
}

/* A git command that talks to the server: the words before its address, and those after. */
typedef struct {
    Words before, after;
} Errand;

static GBytes *run_at(const Mirror *mirror, const char *url, const Errand *errand, GError **error)
{
    const char *credentials;
    g_autofree char *address = locate(mirror->visit, url, &credentials, error);
    g_auto(GStrv) environment = address ? fetch_environment(mirror, address, credentials, error) : NULL;
    GitProgram git = mirror->git;
    git.environment = (Words)environment;
    g_autoptr(GPtrArray) arguments = text_list_of(WORDS("--config-env=http.extraHeader=ACCELFARM_HEADER"));
    text_list_extend(arguments, errand->before);
    text_list_extend(arguments, WORDS("--", address));
    text_list_extend(arguments, errand->after);
    return environment ? git_program_run(&git, text_list_words(arguments), NULL, error) : NULL;
}

static char *follow_redirect(const Mirror *mirror, GError **error)
{
    g_autofree char *refs = g_strconcat(mirror->address, "/info/refs?service=git-upload-pack", NULL);
    g_autoptr(GString) reply = g_string_new(NULL);
    g_autofree char *moved =
        web_call(mirror->visit, &(WebCall){RULE_GIT, refs, .limit = 256 * MIB, .text = reply}, error);
    if (moved && g_str_has_suffix(moved, "/info/refs"))
        return g_strndup(moved, strlen(moved) - strlen("/info/refs"));
    if (moved)
        fail(error, FARM_ERROR_SOURCE, "the server redirects to %s, which is no repository", moved);
    return NULL;
}

static GBytes *run_anywhere(const Mirror *mirror, const Errand *errand, GError **error)
{
    g_autoptr(GError) cause = NULL;
    GBytes *output = run_at(mirror, mirror->url, errand, &cause);
    if (output)
        return output;
    if (strstr(cause->message, "could not read Username") || strstr(cause->message, "Permission denied ("))
        return fail_null(
            error, FARM_ERROR_SOURCE,
            "the repository is missing or private, or its server refused the farm's credentials; accelfarmd "
            "takes them with --allow-git PREFIX,credentials=FILE");
    if (!url_is_http(mirror->address) || !strstr(cause->message, "returned error: 30"))
        return fail_with_null(error, &cause);
    g_autofree char *moved = follow_redirect(mirror, error);
    return moved ? run_at(mirror, moved, errand, error) : NULL;
}

/* With no `refspec`, all branches and tags. */
static bool fetch(const Mirror *mirror, const char *refspec, GError **error)
{
    g_autofree char *packs = path_join(mirror->folder, "objects/pack");
    visit_announce(mirror->visit, mirror->url, packs);
    auto_fd int held = lock(mirror, error);
    if (held < 0)
        return false;
    const char *topic = refspec ? refspec : "fetch";
    g_autoptr(json_t) last = notes_recall(mirror->folder, topic);
    int64_t now = g_get_real_time();
    if (json_int(last, "began_at") > mirror->visit->began_at && json_int(last, "began_at") <= now)
        return true;
    Errand errand = {WORDS(FETCH, mirror->is_shallow ? "--depth=1"
                                  : refspec          ? NULL
                                                     : "--prune"),
                     refspec ? WORDS(refspec) : WORDS(USUAL_REFS)};
    g_autoptr(GBytes) output = run_anywhere(mirror, &errand, error);
    if (!output)
        return false;
    g_autoptr(json_t) note = json_pack("{sI}", "began_at", (json_int_t)now);
    notes_keep(mirror->folder, topic, note);
    return true;
}

bool mirror_has(const Mirror *mirror, const char *id)
{
    git_oid parsed;
    g_autoptr(git_odb) objects = NULL;
    return git_oid_fromstr(&parsed, id) == 0 && git_repository_odb(&objects, mirror->repository) == 0 &&
           git_odb_exists(objects, &parsed);
}

static bool has_all(const Mirror *mirror, Words ids)
{
    strv_each (id, ids)
        if (!mirror_has(mirror, id))
            return false;
    return true;
}

/* A server may lack it, or refuse to send by id. */
static bool fetch_by_id(const Mirror *mirror, const char *id)
{
    g_autofree char *refspec = g_strdup_printf("+%s:refs/pinned/%s", id, id);
    return mirror_has(mirror, id) || (fetch(mirror, refspec, NULL) && mirror_has(mirror, id));
}

static Mirror *open_shallow(const Visit *visit, const char *url, Words ids)
{
    g_autoptr(Mirror) mirror = open_copy(visit, url, true, NULL);
    strv_each (id, ids)
        if (!mirror || !fetch_by_id(mirror, id))
            return NULL;
    return g_steal_pointer(&mirror);
}

Mirror *mirror_open_with(const Visit *visit, const char *url, Words ids, bool history, GError **error)
{
    g_autoptr(Mirror) mirror = mirror_open(visit, url, error);
    if (!mirror || has_all(mirror, ids))
        return g_steal_pointer(&mirror);
    Mirror *shallow = history ? NULL : open_shallow(visit, url, ids);
    if (shallow || !fetch(mirror, NULL, error))
        return shallow;
    strv_each (id, ids)
        if (!fetch_by_id(mirror, id) && !visit_wait(visit, 0, error))
            return NULL;
    return g_steal_pointer(&mirror);
}

json_t *mirror_list_refs(const Mirror *mirror, char **head, GError **error)
{
    visit_announce(mirror->visit, mirror->url, NULL);
    g_autoptr(GBytes) output = run_anywhere(mirror, &(Errand){WORDS("ls-remote", "--symref"), WORDS(NULL)}, error);
    if (!output)
        return NULL;
    size_t size;
    const char *data = g_bytes_get_data(output, &size);
    g_autofree char *text = g_strndup(size ? data : "", size);
    g_autoptr(json_t) refs = json_object();
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *value = strsep(&line, "\t"), *name = line;
        if (name && fetch_is_id(value) && fetch_is_ref(name))
            json_object_set_new(refs, name, json_string(value));
        else if (!*head && g_strcmp0(name, "HEAD") == 0 && g_str_has_prefix(value, "ref: ") &&
                 fetch_is_ref(value + strlen("ref: ")))
            *head = g_strdup(value + strlen("ref: "));
        if (json_object_size(refs) > MAX_REFS)
            return fail_null(error, FARM_ERROR_TOO_LARGE, "the repository passes the limit of %d refs", MAX_REFS);
    }
    return g_steal_pointer(&refs);
}

static size_t id_length(const char *ref)
{
    return ref[strspn(ref, "0123456789abcdefABCDEF")] ? 0 : strlen(ref);
}

static char *full_name(const Mirror *mirror, const char *ref)
{
    git_oid id;
    if (id_length(ref) == GIT_OID_HEXSZ)
        return NULL;
    strv_each (folder, g_str_equal(ref, "HEAD")         ? WORDS("refs/remote/")
                       : g_str_has_prefix(ref, "refs/") ? WORDS("")
                                                        : WORDS("refs/tags/", "refs/heads/")) {
        g_autofree char *name = g_strconcat(folder, ref, NULL);
        if (git_reference_name_to_id(&id, mirror->repository, name) == 0)
            return g_steal_pointer(&name);
    }
    return NULL;
}

json_t *mirror_describe_ref(const Mirror *mirror, const char *ref, const char *commit)
{
    git_oid id;
    json_t *refs = json_object();
    g_autofree char *name = g_str_equal(ref, "HEAD") ? NULL : full_name(mirror, ref);
    g_autoptr(git_object) object = NULL;
    if (!name || git_reference_name_to_id(&id, mirror->repository, name) < 0)
        return refs;
    bool is_tag = git_object_lookup(&object, mirror->repository, &id, GIT_OBJECT_TAG) == 0;
    g_autofree char *peeled = g_strconcat(name, is_tag ? PEELED : "", NULL);
    json_object_set_new(refs, name, json_string(git_oid_tostr_s(&id)));
    json_object_set_new(refs, peeled, json_string(commit));
    return refs;
}

static char *look_up(const Mirror *mirror, const char *ref)
{
    g_autofree char *name = full_name(mirror, ref);
    g_autoptr(git_object) object = NULL;
    g_autoptr(git_object) commit = NULL;
    git_oid id;
    size_t length = name ? GIT_OID_HEXSZ : id_length(ref);
    if (length < 7 ||
        (name ? git_reference_name_to_id(&id, mirror->repository, name) : git_oid_fromstrn(&id, ref, length)) < 0)
        return NULL;
    if (git_object_lookup_prefix(&object, mirror->repository, &id, length, GIT_OBJECT_ANY) < 0 ||
        git_object_peel(&commit, object, GIT_OBJECT_COMMIT) < 0)
        return NULL;
    return g_strdup(git_oid_tostr_s(git_object_id(commit)));
}

static bool check_ref(const char *ref, GError **error)
{
    g_autofree char *name = g_strconcat("refs/heads/", ref, NULL);
    int valid = 0;
    return (strlen(ref) < 256 && git_reference_name_is_valid(&valid, name) == 0 && valid) ||
           fail(error, FARM_ERROR_INVALID, "'%.100s' cannot be a branch, a tag or a commit id", ref);
}

char *mirror_resolve(Mirror *mirror, const char *ref, const char *expected, GError **error)
{
    if (!check_ref(ref, error))
        return NULL;
    bool is_id = id_length(ref) == GIT_OID_HEXSZ;
    g_autofree char *known = look_up(mirror, ref);
    if (known && (is_id || g_strcmp0(known, expected) == 0))
        return g_steal_pointer(&known);

    /* Such as the head of a pull request, or a commit that only one of those leads to. */
    bool is_unusual = g_regex_match_simple("^refs/(?!heads/|tags/)", ref, 0, 0);
    g_autofree char *refspec = g_strdup_printf("+%s:%s", ref, ref);
    if (!fetch(mirror, is_unusual ? refspec : NULL, error))
        return NULL;
    char *commit = look_up(mirror, ref);
    if (!commit && is_id && fetch_by_id(mirror, ref))
        commit = look_up(mirror, ref);
    if (!commit)
        fail(error, FARM_ERROR_SOURCE, "the repository has no branch, tag or commit '%s'; push it, or name another",
             ref);
    return commit;
}
