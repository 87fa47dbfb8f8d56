#include "server/sources/upload_pack.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/sources/mirror.h"

#include <string.h>
#include <unistd.h>

/* A pack can be far larger than what git_program_run() keeps in memory. */
#define ANSWER_TO_FILE "alias.answer=!git upload-pack --stateless-rpc . >answer"

static void remove_view(char **folder)
{
    if (*folder)
        fs_remove(AT_FDCWD, *folder, NULL);
    g_free(*folder);
}

/* The commit of an annotated tag among the refs, or else `id`. */
static const char *peel(const json_t *refs, const char *id)
{
    json_each_member (name, refs)
        if (g_str_equal(json_text(refs, name), id))
            return fetch_commit_of(refs, name);
    return id;
}

/* git sends the annotated tags of what it sends. They must not depend on what a mirror happens to hold. */
static GPtrArray *list_needed(const PackRequest *request, const GPtrArray *tips)
{
    const json_t *refs = request->seen->refs;
    GPtrArray *needed = text_list_of((Words)request->wants);
    json_each_member (name, refs) {
        g_autofree char *tag = g_str_has_suffix(name, PEELED) ? g_strndup(name, strlen(name) - strlen(PEELED)) : NULL;
        if (tag && json_text(refs, tag) && (!tips || text_is_among(json_text(refs, name), text_list_words(tips))))
            g_ptr_array_add(needed, g_strdup(json_text(refs, tag)));
    }
    return needed;
}

static bool write_file(const char *view, const char *name, const char *text, GError **error)
{
    g_autofree char *path = path_join(view, name);
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

/* A repository with those refs, over the mirror's objects. The commits in `cuts` have no parents there. */
static bool write_view(const Mirror *mirror, const char *view, const json_t *refs, const GPtrArray *cuts,
                       GError **error)
{
    g_autoptr(GString) packed = g_string_new(NULL);
    json_each_member (name, refs)
        if (g_str_has_prefix(name, "refs/") && !g_str_has_suffix(name, PEELED) &&
            mirror_has(mirror, json_text(refs, name)))
            g_string_append_printf(packed, "%s %s\n", json_text(refs, name), name);
    g_autofree char *own = path_join(mirror->folder, "shallow");
    g_autofree char *earlier = NULL;
    g_file_get_contents(own, &earlier, NULL, NULL);
    g_autoptr(GString) shallow = g_string_new(earlier);
    list_each (const char, id, cuts)
        g_string_append_printf(shallow, "%s\n", id);
    g_autofree char *loose = path_join(view, "refs");
    g_autofree char *objects = path_join(view, "objects");
    auto_fd int made = fs_make_folder(loose, 0700, error);
    return made >= 0 && (symlink("../objects", objects) == 0 || fail_errno(error, "cannot create '%s'", objects)) &&
           write_file(view, "HEAD", "ref: refs/heads/none\n", error) &&
           write_file(view, "packed-refs", packed->str, error) &&
           (shallow->len == 0 || write_file(view, "shallow", shallow->str, error));
}

static bool run_git(const Mirror *mirror, const char *view, const PackRequest *request, GError **error)
{
    g_auto(GStrv) environment = g_environ_setenv(g_strdupv(mirror->environment), "GIT_PROTOCOL",
                                                 request->version == 2 ? "version=2" : "version=0", true);
    GitProgram git = {view, (Words)environment, mirror->git.deadline, mirror->git.cancel};
    g_autoptr(GBytes) nothing = git_program_run(
        &git, WORDS("-c", "uploadpack.allowAnySHA1InWant=true", "-c", ANSWER_TO_FILE, "answer"), request->text, error);
    return nothing;
}

int upload_pack(const Visit *visit, const PackRequest *request, bool is_dependency, int64_t *size, GError **error)
{
    const Fetch *seen = request->seen;
    bool history = request->history && !is_dependency;
    g_autoptr(GPtrArray) tips = history ? NULL : text_list_new();
    strv_each (id, history ? NULL : request->wants)
        text_list_add_once(tips, peel(seen->refs, id));
    g_autoptr(GPtrArray) needed = list_needed(request, tips);
    g_autoptr(Mirror) mirror = mirror_open_with(visit, seen->git, text_list_words(needed), history, error);
    if (!mirror)
        return -1;
    strv_each (id, request->wants)
        if (!mirror_has(mirror, id))
            return fail_fd(error, FARM_ERROR_SOURCE, "the repository has no commit %s", id);

    g_autofree char *name = text_random_hex(8);
    __attribute__((cleanup(remove_view))) char *view = g_strconcat(mirror->folder, "/view-", name, NULL);
    if (!write_view(mirror, view, seen->refs, is_dependency || mirror->is_shallow ? tips : NULL, error) ||
        !run_git(mirror, view, request, error))
        return -1;
    struct stat status;
    auto_fd int folder = fs_open_folder(AT_FDCWD, view, error);
    int fd = folder < 0 ? -1 : fs_open_file_inside(folder, "answer", &status, error);
    *size = fd < 0 ? 0 : status.st_size;
    return fd;
}
