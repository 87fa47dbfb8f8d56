#include "workers/sandbox/filter.h"

#include "common/fs.h"

#include <sys/mman.h>
#include <unistd.h>

scmp_filter_ctx filter_new(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    /* Another machine's calls, such as i386's, would match none of the rules. */
    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    return filter;
}

GBytes *filter_finish(scmp_filter_ctx filter)
{
    auto_fd int fd = memfd_create("filter", MFD_CLOEXEC);
    bool exported = seccomp_export_bpf(filter, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0;
    seccomp_release(filter);
    return exported ? fs_read_fd(fd, "filter", 65536, NULL) : NULL;
}
