#include "workers/sandbox/obstacle.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/sandbox/sandbox.h"

#include <errno.h>
#include <sys/utsname.h>

#define PROFILE "accelfarm-worker"

/* "" for a file that this kernel lacks. */
static char *read_setting(const char *proc, const char *name)
{
    g_autofree char *path = path_join(proc, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : g_strdup("");
}

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

#define NO_NAMESPACE "new namespace|Creating new namespace"

/* The first row whose patterns both fit names the obstacle. */
static const struct {
    const char *said;
    const char *file, *holds; /* below /proc */
    const char *advice;
} obstacles[] = {
    {"cannot run bwrap: No such file", NULL, NULL,
     "there is no bwrap on PATH. Install bubblewrap 0.8 or later, or use accelfarm's portable archive, which has its "
     "own"},
    {"Unknown option|setuid mode", NULL, NULL,
     "this bubblewrap is older than 0.8, or setuid. Use accelfarm's portable archive, which has its own"},
    {"", "sys/user/max_user_namespaces", "^0$",
     "user namespaces are turned off, as on RHEL 7 and on hardened systems. As root, run 'sysctl -w "
     "user.max_user_namespaces=15000', and keep that setting in /etc/sysctl.d"},
    {"", "sys/user/max_net_namespaces", "^0$",
     "network namespaces are turned off, as many clusters have them. As root, run 'sysctl -w "
     "user.max_net_namespaces=15000', and keep that setting in /etc/sysctl.d"},
    {"", "sys/kernel/unprivileged_userns_clone", "^0$",
     "only root may make user namespaces. As root, run 'sysctl -w kernel.unprivileged_userns_clone=1', and keep that "
     "setting in /etc/sysctl.d"},
    {"ENOSPC|No space left", NULL, NULL,
     "this user may make no more namespaces. As root, raise the limits that 'sysctl user' lists, on the host if this "
     "is "
     "a container"},
    {NO_NAMESPACE "|pivot_root|Can't set hostname", "self/status", "^Seccomp:\\s*2",
     "a seccomp filter forbids it, as a container's does. Start the container with '--security-opt "
     "seccomp=worker-seccomp.json' (see containers.md); in a systemd unit, relax RestrictNamespaces and "
     "SystemCallFilter"},
    {"Can't mount proc", "self/mountinfo", "^\\S+ \\S+ \\S+ \\S+ /proc/(?!sys/fs/binfmt_misc)",
     "parts of /proc are masked, as in a container. Start it with '--security-opt systempaths=unconfined', or under "
     "podman 'unmask=ALL'; in Kubernetes, set 'procMount: Unmasked'; in a systemd unit, turn off "
     "ProtectKernelTunables"},
    {"Permission denied", "self/attr/current", "\\(enforce\\)",
     "an AppArmor profile confines the worker, and forbids mounts. Start a container with '--security-opt "
     "apparmor=unconfined'; in Kubernetes, set 'appArmorProfile' to Unconfined"},
    {"Permission denied", "self/attr/current",
     ":container_t:", "SELinux forbids a container to mount. Start it with '--security-opt label=disable'"},
};

static char *advise_profile(void)
{
    g_autofree char *worker = fs_find_program("accelfarm-worker", NULL);
    g_autofree char *folder = g_path_get_dirname(worker ? worker : "/usr/bin/accelfarm-worker");
    g_autofree char *loader = g_canonicalize_filename("../share/accelfarm/allow-sandbox", folder);
    GString *advice =
        g_string_new("AppArmor gives user namespaces only to programs with a profile, as on Ubuntu 24.04 "
                     "(kernel.apparmor_restrict_unprivileged_userns=1). To install the worker's, run: sudo sh");
    text_append_word(advice, loader);
    return g_string_free(advice, false);
}

char *obstacle_explain(const char *complaint, const char *proc)
{
    for (size_t i = 0; i < G_N_ELEMENTS(obstacles); i++) {
        g_autofree char *text = obstacles[i].file ? read_setting(proc, obstacles[i].file) : NULL;
        if (matches(obstacles[i].said, complaint) && (!text || matches(obstacles[i].holds, text)))
            return g_strdup(obstacles[i].advice);
    }
    g_autofree char *restricted = read_setting(proc, "sys/kernel/apparmor_restrict_unprivileged_userns");
    g_autofree char *label = read_setting(proc, "self/attr/current");
    if (g_str_equal(restricted, "1") && !g_str_has_prefix(label, PROFILE))
        return advise_profile();
    return g_strdup(
        matches(NO_NAMESPACE, complaint)
            ? "the kernel refuses user namespaces, as it does within a chroot. Run the worker outside it"
            : "the cause is none that accelfarm knows. A worker needs user, mount, PID and network namespaces");
}

/* openat2() is the youngest call that a worker cannot do without. */
static bool check_kernel(GError **error)
{
    struct utsname system = {0};
    auto_fd int fd = fs_open_in_root(AT_FDCWD, ".", O_PATH);
    if (fd >= 0 || errno != ENOSYS)
        return true;
    uname(&system);
    return fail(error, FARM_ERROR_SYSTEM,
                "cannot sandbox jobs: Linux %s lacks openat2, or a seccomp filter hides it. A worker needs Linux 5.6, "
                "as RHEL 9 and Ubuntu 22.04 have; this machine can still be a client or the daemon",
                system.release);
}

bool obstacle_check(const char *folder, GError **error)
{
    if (!check_kernel(error))
        return false;
    g_autoptr(Sandbox) sandbox = sandbox_new(WORDS(NULL));
    sandbox_bind(sandbox, folder, "/tmp", false);
    Command command = {WORDS("/bin/true"),
                       "/",
                       {60, GIB, 64, MIB, GIB, NULL},
                       .output = command_keep_output,
                       .context = (GString *[]){NULL, NULL}};
    g_auto(Outcome) outcome = {0};
    g_autoptr(GError) cause = NULL;
    if (sandbox_run(sandbox, &command, &outcome, &cause) && outcome.status == 0)
        return true;
    g_autofree char *complaint = text_printable(cause ? cause->message : "/bin/true failed in it");
    g_autofree char *advice = obstacle_explain(complaint, "/proc");
    return fail(error, FARM_ERROR_SYSTEM, "cannot sandbox jobs (%s): %s", complaint, advice);
}
