#include "client/launcher/this_cpu.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/content/digest.h"

#include <string.h>
#include <unistd.h>

char *this_cpu_digest(void)
{
    char text[8192] = "";
    auto_fd int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    if (read(fd, text, sizeof text - 1) <= 0)
        return text_random_hex(8);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(Hasher) hasher = hasher_new();
    for (GStrv line = lines; *line && **line; line++)
        if (!strstr(*line, "MHz") && g_ascii_strncasecmp(*line, "bogomips", strlen("bogomips")) != 0)
            hasher_add_text(hasher, *line);
    return g_strdup(hasher_finish(hasher).hex);
}
