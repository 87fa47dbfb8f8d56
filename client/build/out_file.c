#include "client/build/out_file.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/temp_file.h"

#include <string.h>

bool out_file_write(int folder, const char *path, const char *text, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(folder, path, true, error);
    g_autoptr(TempFile) temp = parent < 0 ? NULL : temp_file_new(parent, 0666, error);
    return temp && temp_file_write(temp, text, strlen(text), error) &&
           temp_file_commit(temp, parent, path_name(path), error);
}
