#include "client/folder/capture.h"

#include "common/base/bounds.h"
#include "common/content/temp_file.h"

#define IN_MEMORY (4 * MIB)

static GBytes *copy_and_map(int fd, const char *path, GError **error)
{
    g_autoptr(GError) cause = NULL;
    auto_fd int folder = fs_open_folder(AT_FDCWD, g_get_tmp_dir(), &cause);
    g_autoptr(TempFile) copy = folder < 0 ? NULL : temp_file_new_unnamed(folder, 0600, &cause);
    g_autoptr(GMappedFile) mapping = copy && fs_copy(fd, temp_file_fd(copy), g_get_tmp_dir(), &cause)
                                         ? g_mapped_file_new_from_fd(temp_file_fd(copy), false, &cause)
                                         : NULL;
    if (mapping)
        return g_mapped_file_get_bytes(mapping);
    fail(error, FARM_ERROR_SYSTEM, "'%s' keeps changing and cannot be copied: %s; add it to .gitignore, or set TMPDIR",
         path, cause->message);
    return NULL;
}

GBytes *capture_file(int folder, const char *path, GError **error)
{
    struct stat status;
    auto_fd int fd = fs_open_file_inside(folder, path, &status, error);
    if (fd < 0)
        return NULL;
    return status.st_size > IN_MEMORY ? copy_and_map(fd, path, error) : fs_read_fd(fd, path, MAX_BLOB_SIZE, error);
}
