#include "common/observe/interpreter.h"

#include <glib.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

/* Only programs for this machine run, so its own ELF layout is the one to read. */
static char *loader_of(int fd, const ElfW(Ehdr) * file)
{
    for (unsigned i = 0; i < file->e_phnum; i++) {
        ElfW(Phdr) segment;
        char path[PATH_MAX] = "";
        if (pread(fd, &segment, sizeof segment, (off_t)(file->e_phoff + i * sizeof segment)) != sizeof segment)
            break;
        if (segment.p_type == PT_INTERP &&
            pread(fd, path, MIN(segment.p_filesz, sizeof path - 1), (off_t)segment.p_offset) > 0)
            return g_strdup(path);
    }
    return NULL;
}

char *interpreter_of(int fd)
{
    union {
        char text[257];
        ElfW(Ehdr) elf;
    } start = {{0}};
    if (pread(fd, start.text, sizeof start.text - 1, 0) < 0)
        return NULL;
    if (memcmp(start.text, ELFMAG, SELFMAG) == 0)
        return loader_of(fd, &start.elf);
    const char *path = start.text + 2 + strspn(start.text + 2, " \t");
    return g_str_has_prefix(start.text, "#!") ? g_strndup(path, strcspn(path, " \t\n")) : NULL;
}
