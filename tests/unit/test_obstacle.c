#include "tests/unit/scratch.h"
#include "workers/sandbox/obstacle.h"

#include <string.h>

#define NO_NAMESPACE "bwrap: No permissions to create new namespace, likely because the kernel does not allow it"
#define UBUNTU "sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"

/* Systems that a test cannot set up. test_obstacles.py has those that it can. */
static const struct {
    const char *said, *remedy;
    const char *files[7];
} cases[] = {
    {"bwrap: setting up uid map: Permission denied", "allow-sandbox", {UBUNTU, "self/attr/current", "unconfined\n"}},
    {"bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted",
     "allow-sandbox",
     {UBUNTU, "self/status", "Seccomp:\t2\n"}},
    {"bwrap: something new",
     "none that accelfarm knows",
     {UBUNTU, "self/attr/current", "accelfarm-worker (unconfined)\n"}},
    {NO_NAMESPACE, "seccomp=", {UBUNTU, "self/status", "Name:\tx\nSeccomp:\t2\n"}},
    {"bwrap: Failed to make / slave: Permission denied",
     "apparmor=unconfined",
     {UBUNTU, "self/attr/current", "docker-default (enforce)\n"}},
    {"bwrap: Can't mount devpts: Permission denied",
     "label=disable",
     {"self/attr/current", "system_u:system_r:container_t:s0"}},
    {NO_NAMESPACE,
     "unprivileged_userns_clone=1",
     {"sys/kernel/unprivileged_userns_clone", "0\n", "sys/user/max_user_namespaces", "10\n"}},
    {"bwrap: Unknown option --disable-userns", "older than 0.8", {UBUNTU}},
};

static void test_each_obstacle_has_its_remedy(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Scratch) proc = scratch_new();
        for (const char *const *file = cases[i].files; *file; file += 2) {
            g_autofree char *path = g_build_filename(proc, file[0], NULL), *folder = g_path_get_dirname(path);
            g_mkdir_with_parents(folder, 0700);
            g_assert_true(g_file_set_contents(path, file[1], -1, NULL));
        }
        g_autofree char *advice = obstacle_explain(cases[i].said, proc);
        if (!strstr(advice, cases[i].remedy))
            g_test_fail_printf("for '%s': %s", cases[i].said, advice);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/obstacle/remedies", test_each_obstacle_has_its_remedy);
    return g_test_run();
}
