/* The observer on this machine's own files, with no worker and no sandbox. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/wire.h"
#include "common/observe/holds.h"
#include "common/observe/trace.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void observe(const char *script, Trace *trace)
{
    size_t size;
    void *program = (void *)g_bytes_get_data(calls_filter(), &size);
    int ends[2], listener = -1, status;
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), ==, 0);
    pid_t child = fork();
    if (child == 0) {
        struct sock_fprog filter = {(unsigned short)(size / sizeof(struct sock_filter)), program};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
        wire_write(ends[0], "", 1, listener);
        execl("/bin/sh", "sh", "-c", script, NULL);
        _exit(127);
    }
    g_assert_cmpint(wire_read(ends[1], &(char){0}, 1, &listener), ==, 1);
    Observer *observer = observer_start(listener, trace_note, trace);
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    g_assert_true(observer_finish(observer));
    g_assert_cmpint(status, ==, 0);
    close(ends[0]);
    close(ends[1]);
}

static bool is_anyones(const char *path G_GNUC_UNUSED, const void *context G_GNUC_UNUSED)
{
    return true;
}

static bool finds_any(const Seen *seen G_GNUC_UNUSED, const void *context G_GNUC_UNUSED)
{
    return true;
}

/* The name of the one entry that does not hold, or NULL. */
static const char *find_difference(const GArray *entries, DigestMemo *memo)
{
    g_autoptr(GArray) differences = g_array_new(false, false, sizeof(Seen));
    g_autoptr(GHashTable) links = shape_map_new();
    CallersFs fs = {memo, .has_toolchain = true, .is_callers = is_anyones, .finds = finds_any};
    if (observation_holds(entries, &fs, differences, links))
        return NULL;
    g_assert_cmpuint(differences->len, ==, 1);
    return g_array_index(differences, Seen, 0).name;
}

static void test_holds_until_what_was_used_changes(void)
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_assert_cmpint(chdir(folder), ==, 0);
    g_assert_true(g_file_set_contents("read", "1\n", -1, NULL));
    g_autoptr(DigestMemo) memo = digest_memo_open("memo");
    g_autoptr(UnitFs) fs =
        unit_fs_new(&(MachineView){WORDS("/"), WORDS(NULL), WORDS(NULL), NULL, memo}, NULL, NULL, NULL);
    g_autoptr(Trace) trace = trace_new(fs, &(UnitCommand){0}, "/bin", UNIT_TMP);
    observe("read -r line < read && ! test -e absent", trace);
    g_autoptr(GArray) entries = trace_observation(trace, false);
    g_assert_false(trace_findings(trace)->has_gaps);

    g_assert_true(g_file_set_contents("unread", "", -1, NULL));
    g_assert_null(find_difference(entries, memo));
    g_assert_true(g_file_set_contents("absent", "", -1, NULL));
    g_assert_cmpstr(find_difference(entries, memo), ==, "absent");
    g_assert_true(unlink("absent") == 0 && g_file_set_contents("read", "2\n", -1, NULL));
    g_assert_cmpstr(find_difference(entries, memo), ==, "read");
    g_assert_true(fs_remove(AT_FDCWD, folder, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/observer/holds-until-what-was-used-changes", test_holds_until_what_was_used_changes);
    return g_test_run();
}
