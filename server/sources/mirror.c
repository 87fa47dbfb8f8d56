#include "server/sources/mirror.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/sources/url.h"
#include "server/sources/web.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The server's HEAD. As a pattern it may match nothing, so a server whose HEAD leads nowhere is no failure. */
#define REMOTE_HEAD "refs/remote/HEAD"
#define USUAL_REFS "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD*:" REMOTE_HEAD "*"

bool mirror_fail(GError **error)
{
    return fail(error, FARM_ERROR_SOURCE, "%s", git_error_last() ? git_error_last()->message : "libgit2 failed");
}

void mirror_free(Mirror *mirror)
{
    git_repository_free(mirror->repository);
    g_free(mirror->url);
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
static GStrv fetch_environment(const Mirror *mirror, const char *url, GError **error)
{
    const char *credentials;
    if (!visit_allows(mirror->visit, url, &credentials, error))
        return NULL;
    g_autofree char *header = credentials && url_is_http(url) ? git_access_header(credentials, error) : g_strdup("");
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
        if (!error_is(cause, FARM_ERROR_CONFLICT))
            fail_with(error, &cause);
        else if (latch_wait(mirror->visit->stop, 20) || g_get_monotonic_time() > mirror->visit->deadline)
            fail(error, FARM_ERROR_SOURCE, "the server did not finish in time; accelfarmd's --git-timeout allows more");
        else
            continue;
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

Mirror *mirror_open(const Visit *visit, const char *url, GError **error)
{
    if (!visit_allows(visit, url, NULL, error))
        return NULL;
    g_autofree char *owner = g_strconcat(visit->namespace, " ", url, NULL);
    g_autoptr(Mirror) mirror = g_new(Mirror, 1);
    *mirror = (Mirror){visit, g_strdup(url), path_join(visit->folder, digest_of(owner, strlen(owner)).hex),
                       plain_environment(visit)};
    mirror->git = (GitProgram){mirror->folder, (Words)mirror->environment, visit->deadline, visit->stop};
    /* Its time tells upkeep/retention.c that it is in use. */
    utimensat(AT_FDCWD, mirror->folder, NULL, 0);
    if (!open_repository(mirror, error))
        return NULL;
    g_autofree char *label = path_join(mirror->folder, MIRROR_NAMESPACE);
    bool labelled =
        symlink(visit->namespace, label) == 0 || errno == EEXIST || fail_errno(error, "cannot create '%s'", label);
    return labelled ? g_steal_pointer(&mirror) : NULL;
}

static char *note_path(const Mirror *mirror, const char *topic)
{
    return g_strconcat(mirror->folder, "/note-", digest_of(topic, strlen(topic)).hex, NULL);
}

json_t *mirror_recall(const Mirror *mirror, const char *topic)
{
    g_autofree char *path = note_path(mirror, topic);
    return json_load_file(path, 0, NULL);
}

void mirror_note(const Mirror *mirror, const char *topic, const json_t *note)
{
    g_autofree char *path = note_path(mirror, topic);
    g_autofree char *text = json_canonical(note);
    g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
}

static bool fetch_from(const Mirror *mirror, const char *url, const char *refspec, GError **error)
{
    g_auto(GStrv) environment = fetch_environment(mirror, url, error);
    GitProgram git = mirror->git;
    git.environment = (Words)environment;
#define FETCH "--config-env=http.extraHeader=ACCELFARM_HEADER", "fetch", "--quiet", "--no-tags", "--update-shallow"
    Words arguments = refspec ? WORDS(FETCH, "--", url, refspec) : WORDS(FETCH, "--prune", "--", url, USUAL_REFS);
    g_autoptr(GBytes) output = environment ? git_program_run(&git, arguments, NULL, error) : NULL;
    return output;
}

static char *follow_redirect(const Mirror *mirror, GError **error)
{
    g_autofree char *refs = g_strconcat(mirror->url, "/info/refs?service=git-upload-pack", NULL);
    g_autoptr(GString) reply = g_string_new(NULL);
    g_autofree char *moved = web_call(mirror->visit, &(WebCall){refs, .limit = 256 * MIB, .text = reply}, error);
    if (moved && g_str_has_suffix(moved, "/info/refs"))
        return g_strndup(moved, strlen(moved) - strlen("/info/refs"));
    if (moved)
        fail(error, FARM_ERROR_SOURCE, "the server redirects to %s, which is no repository", moved);
    return NULL;
}

static bool fetch_anywhere(const Mirror *mirror, const char *refspec, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (fetch_from(mirror, mirror->url, refspec, &cause))
        return true;
    if (strstr(cause->message, "could not read Username") || strstr(cause->message, "Permission denied ("))
        return fail(error, FARM_ERROR_SOURCE,
                    "the repository is missing or private, or its server refused the farm's credentials; accelfarmd "
                    "takes them with --allow-git PREFIX,credentials=FILE");
    if (!url_is_http(mirror->url) || !strstr(cause->message, "returned error: 30"))
        return fail_with(error, &cause);
    g_autofree char *moved = follow_redirect(mirror, error);
    return moved && fetch_from(mirror, moved, refspec, error);
}

/* With no `refspec`, all branches and tags. */
static bool fetch(const Mirror *mirror, const char *refspec, GError **error)
{
    auto_fd int held = lock(mirror, error);
    if (held < 0)
        return false;
    const char *topic = refspec ? refspec : "fetch";
    g_autoptr(json_t) last = mirror_recall(mirror, topic);
    int64_t now = g_get_real_time();
    if (json_int(last, "began_at") > mirror->visit->began_at && json_int(last, "began_at") <= now)
        return true;
    if (!fetch_anywhere(mirror, refspec, error))
        return false;
    g_autoptr(json_t) note = json_pack("{sI}", "began_at", (json_int_t)now);
    mirror_note(mirror, topic, note);
    return true;
}

static size_t id_length(const char *ref)
{
    return ref[strspn(ref, "0123456789abcdefABCDEF")] ? 0 : strlen(ref);
}

char *mirror_full_name(const Mirror *mirror, const char *ref)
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

static char *look_up(const Mirror *mirror, const char *ref)
{
    g_autofree char *name = mirror_full_name(mirror, ref);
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
    g_autofree char *refspec = g_strdup_printf("+%s:%s%s", ref, is_id ? "refs/pinned/" : "", ref);
    if (!fetch(mirror, is_unusual ? refspec : NULL, error))
        return NULL;
    char *commit = look_up(mirror, ref);
    if (!commit && is_id && fetch(mirror, refspec, NULL))
        commit = look_up(mirror, ref);
    if (!commit)
        fail(error, FARM_ERROR_SOURCE, "the repository has no branch, tag or commit '%s'; push it, or name another",
             ref);
    return commit;
}
