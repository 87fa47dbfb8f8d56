#include "workers/sandbox/view.h"

#include "common/fs.h"
#include "common/path.h"

/* clang reads the release files to choose its linker flags, and ld the loader's settings. */
const char *const view_system_roots[] = {"/usr",        "/etc/alternatives", "/etc/debian_version", "/etc/os-release",
                                         "/etc/OpenCL", "/etc/ld.so.conf",   "/etc/ld.so.conf.d",   NULL};

const char *const view_top_folders[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64", NULL};

GPtrArray *view_hidden(Words extra)
{
    GPtrArray *hidden = text_list_new();
    Words lists[] = {
        WORDS("/usr/src", "/usr/etc", "/usr/local/src", "/usr/local/etc", "/usr/local/var", g_get_home_dir()), extra};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        strv_each (path, lists[i]) {
            g_autofree char *real = fs_real_path(path);
            /* System users have homes such as / and /usr/sbin. */
            if (real && (lists[i] == extra || !g_strv_contains(WORDS("/", "/usr", "/usr/bin", "/usr/sbin"), real)))
                text_list_add_once(hidden, real);
        }
    }
    return hidden;
}
