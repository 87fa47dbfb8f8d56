#include "client/launcher/local_slots.h"

#include "common/base/fs.h"

#include <sched.h>
#include <unistd.h>

int local_slot_take(const char *folder, bool waits)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    g_autofree char *path = g_strdup_printf("%s/slots-%s", folder, g_get_host_name());
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (int slot = 0; fd >= 0 && slot < count; slot++)
        if (fcntl(fd, F_OFD_SETLK, &(struct flock){F_WRLCK, SEEK_SET, slot, 1}) == 0)
            return g_steal_fd(&fd);
    struct flock any = {F_WRLCK, SEEK_SET, getpid() % count, 1};
    return waits && fd >= 0 && fcntl(fd, F_OFD_SETLKW, &any) == 0 ? g_steal_fd(&fd) : -1;
}
