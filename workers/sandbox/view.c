#include "workers/sandbox/view.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/sandbox/launch.h"

#include <unistd.h>

/* clang reads the release files to choose its linker flags, and ld the loader's settings. */
const char *const view_system_roots[] = {"/usr",        "/etc/alternatives", "/etc/debian_version", "/etc/os-release",
                                         "/etc/OpenCL", "/etc/ld.so.conf",   "/etc/ld.so.conf.d",   NULL};

const char *const view_top_folders[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64", NULL};

struct View {
    Words secrets;
    GPtrArray *offered;
    GPtrArray *resolved; /* those of the secrets that a mount would show */
    GArray *statuses;    /* of all of them */
    GPtrArray *hidden;
};

static GPtrArray *resolve(const View *view, GArray *statuses)
{
    GPtrArray *resolved = text_list_new();
    Words lists[] = {
        WORDS("/usr/src", "/usr/etc", "/usr/local/src", "/usr/local/etc", "/usr/local/var", g_get_home_dir()),
        view->secrets};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        strv_each (path, lists[i]) {
            g_autofree char *real = fs_real_path(path);
            struct stat status;
            /* System users have homes such as / and /usr/sbin. */
            if (!real || (i == 0 && g_strv_contains(WORDS("/", "/usr", "/usr/bin", "/usr/sbin"), real)))
                continue;
            /* A toolchain may lie in the state folder, all of whose entries count as secrets. */
            if (g_strv_contains(text_list_words(view->offered), real))
                continue;
            if (statuses && stat(real, &status) == 0)
                g_array_append_val(statuses, status);
            if (path_any_holds(view_system_roots, real) || path_any_holds(view_top_folders, real) ||
                path_any_holds(text_list_words(view->offered), real))
                text_list_add_once(resolved, real);
        }
    }
    return resolved;
}

View *view_new(Words secrets, Words offered)
{
    View *view = g_new(View, 1);
    *view = (View){secrets, text_list_of(offered), NULL, g_array_new(false, false, sizeof(struct stat))};
    view->resolved = resolve(view, view->statuses);
    view->hidden = text_list_of(text_list_words(view->resolved));
    return view;
}

void view_free(View *view)
{
    g_ptr_array_unref(view->offered);
    g_ptr_array_unref(view->resolved);
    g_array_unref(view->statuses);
    g_ptr_array_unref(view->hidden);
    g_free(view);
}

static bool is_secret(const View *view, const struct stat *status, mode_t folder_mode)
{
    array_each (const struct stat, known, view->statuses)
        if (known->st_ino == status->st_ino && known->st_dev == status->st_dev)
            return true;
    /* Such as the keys of another daemon or worker that this user runs. */
    return !(status->st_mode & (S_IRWXG | S_IRWXO)) && folder_mode & S_IXOTH && status->st_uid == sandbox_user();
}

void view_screen(View *view, const char *path, const struct stat *status, mode_t folder_mode)
{
    bool secret = is_secret(view, status, folder_mode);
    /* Where a folder is put together from its entries, root's mounts would reach past its mode. */
    bool closed =
        S_ISDIR(status->st_mode) && !(status->st_mode & S_IXOTH) && geteuid() == 0 && status->st_uid != sandbox_user();
    if (!(secret || closed) || g_strv_contains(view_hidden(view), path) ||
        g_strv_contains(text_list_words(view->offered), path))
        return;
    if (secret)
        g_message("hiding '%s' from jobs: it is one of the farm's secrets, or only its owner may read it", path);
    g_ptr_array_add(view->hidden, g_strdup(path));
}

Words view_hidden(const View *view)
{
    return text_list_words(view->hidden);
}

bool view_is_current(const View *view)
{
    g_autoptr(GPtrArray) now = resolve(view, NULL);
    return g_strv_equal(text_list_words(now), text_list_words(view->resolved));
}
