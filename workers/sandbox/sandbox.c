#include "workers/sandbox/sandbox.h"

#include "common/fs.h"
#include "common/path.h"
#include "workers/sandbox/supervisor.h"
#include "workers/sandbox/view.h"

struct Sandbox {
    Words hidden;
    GPtrArray *argv;
    GPtrArray *staged;
    GPtrArray *sealed; /* file systems in memory, made read-only once all else is mounted */
};

void sandbox_option(Sandbox *sandbox, Words words)
{
    strv_each (word, words)
        g_ptr_array_add(sandbox->argv, g_strdup(word));
}

void sandbox_set_variable(Sandbox *sandbox, const char *name, const char *value)
{
    sandbox_option(sandbox, WORDS("--setenv", name, value));
}

void sandbox_bind(Sandbox *sandbox, const char *source, const char *destination, bool writable)
{
    g_autofree char *reachable = launch_stage(sandbox->staged, source);
    sandbox_option(sandbox, WORDS(writable ? "--bind" : "--ro-bind", reachable, destination));
    for (unsigned i = sandbox->sealed->len; i > 0; i--)
        if (path_below(sandbox->sealed->pdata[i - 1], destination))
            g_ptr_array_remove_index(sandbox->sealed, i - 1);
}

void sandbox_mount(Sandbox *sandbox, const char *root)
{
    if (!g_file_test(root, G_FILE_TEST_EXISTS))
        return;
    sandbox_bind(sandbox, root, root, false);
    g_autoptr(GPtrArray) below = text_list_new();
    strv_each (path, sandbox->hidden)
        if (path_below(path, root) && *path_below(path, root))
            g_ptr_array_add(below, g_strdup(path));
    g_ptr_array_sort(below, text_compare);

    g_autoptr(GPtrArray) masked = text_list_new();
    strv_each (path, below->pdata) {
        if (view_covers(text_list_words(masked), path))
            continue;
        g_ptr_array_add(masked, g_strdup(path));
        if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
            sandbox_option(sandbox, WORDS("--tmpfs", path));
            text_list_add_once(sandbox->sealed, path);
        } else if (g_file_test(path, G_FILE_TEST_EXISTS)) {
            sandbox_option(sandbox, WORDS("--ro-bind", "/dev/null", path));
        }
    }
}

void sandbox_show(Sandbox *sandbox, const char *path)
{
    if (!view_covers(view_system_roots, path) || view_covers(sandbox->hidden, path))
        sandbox_mount(sandbox, path);
}

Sandbox *sandbox_new(Words hidden)
{
    return sandbox_new_in(NULL, hidden);
}

Sandbox *sandbox_new_in(const char *top, Words hidden)
{
    Sandbox *sandbox = g_new(Sandbox, 1);
    *sandbox = (Sandbox){hidden, text_list_new(), text_list_new(), text_list_new()};
    sandbox_option(sandbox, WORDS("bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--new-session",
                                  "--die-with-parent"));
    sandbox_option(sandbox, WORDS("--uid", "1000", "--gid", "1000", "--hostname", SANDBOX_HOST));
    sandbox_option(sandbox, WORDS("--json-status-fd", LAUNCH_STATUS_FD, "--seccomp", LAUNCH_FILTER_FD));
    if (top)
        sandbox_bind(sandbox, top, "/", true);
    else
        g_ptr_array_add(sandbox->sealed, g_strdup("/"));
    sandbox_option(sandbox, WORDS("--proc", "/proc", "--dev", "/dev", "--size", "268435456", "--tmpfs", "/dev/shm"));
    sandbox_option(sandbox, WORDS("--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache"));
    g_ptr_array_add(sandbox->sealed, g_strdup("/dev"));
    strv_each (root, view_system_roots)
        sandbox_mount(sandbox, root);
    strv_each (folder, view_top_folders) {
        g_autofree char *target = fs_read_link(AT_FDCWD, folder, NULL);
        if (target)
            sandbox_option(sandbox, WORDS("--symlink", target, folder));
        else
            sandbox_mount(sandbox, folder);
    }
    return sandbox;
}

void sandbox_free(Sandbox *sandbox)
{
    g_ptr_array_unref(sandbox->argv);
    g_ptr_array_unref(sandbox->staged);
    g_ptr_array_unref(sandbox->sealed);
    g_free(sandbox);
}

void outcome_clear(Outcome *outcome)
{
    g_clear_pointer(&outcome->limit, g_free);
}

bool sandbox_run(Sandbox *sandbox, const Command *command, Outcome *outcome, GError **error)
{
    strv_each (path, sandbox->sealed->pdata)
        sandbox_option(sandbox, WORDS("--remount-ro", path));
    /* The supervisor measures and names these limits; the kernel's stop what outruns it. Set inside the sandbox's user
     * namespace, the one on processes counts this sandbox alone. */
    g_autofree char *processes = g_strdup_printf("--nproc=%" G_GINT64_FORMAT, 2 * command->limits.processes);
    g_autofree char *file_size = g_strdup_printf("--fsize=%" G_GINT64_FORMAT, 2 * command->limits.disk);
    sandbox_option(sandbox, WORDS("--chdir", command->directory, "--", SANDBOX_LIMITER, processes, file_size, "--"));
    sandbox_option(sandbox, command->argv);

    Launched launched;
    bool ran = launch(text_list_words(sandbox->argv), sandbox->staged, command, &launched, error) &&
               supervise(&launched, command, outcome, error);
    fd_close(&launched.output[0]);
    fd_close(&launched.output[1]);
    fd_close(&launched.status);
    return ran;
}
