/* A folder for one test. GLib's own isolated folders leak, which LeakSanitizer reports. */
#pragma once

#include "common/base/fs.h"

typedef char Scratch;

static inline Scratch *scratch_new(void)
{
    return g_dir_make_tmp("accelfarm-test-XXXXXX", NULL);
}

static inline void scratch_free(Scratch *path)
{
    g_assert_true(fs_remove(AT_FDCWD, path, NULL));
    g_free(path);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scratch, scratch_free)
