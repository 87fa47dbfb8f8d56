#include "workers/environments/lent.h"

#include "common/base/bundle.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

static bool copy_into(int root, const char *path, const char *source, GError **error)
{
    auto_fd int parent = fs_open_parent_inside(root, path, true, error);
    if (parent < 0)
        return false;
    auto_fd int from = open(source, O_RDONLY | O_CLOEXEC);
    auto_fd int to = from < 0 ? -1 : openat(parent, path_name(path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    if (to < 0)
        return fail_errno(error, "cannot copy '%s'", source);
    bool copied = fs_copy(from, to, source, error);
    fs_close_program(&to);
    return copied;
}

bool lent_prepare(const char *folder, const char *launcher, GError **error)
{
    g_autoptr(Bundle) bundle = bundle_new("");
    if (!bundle_add_program(bundle, "bin/accelfarm", launcher, error))
        return false;
    strv_each (path, WORDS("bin/bash", "bin/ninja")) {
        g_autofree char *program = bundle_find_tool(path_name(path));
        if (program && !bundle_add_program(bundle, path, program, error))
            return false;
    }
    auto_fd int root = fs_make_folder(folder, 0755, error);
    map_each (path, source, root < 0 ? NULL : bundle->files)
        if (!copy_into(root, path, source, error))
            return false;
    return root >= 0;
}
