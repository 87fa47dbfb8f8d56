#include "common/project/lineage.h"

#include "common/base/path.h"

static Digest digest_names(const char *first, Words paths)
{
    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add_text(hasher, first);
    strv_each (path, paths)
        hasher_add_text(hasher, path_name(path));
    return hasher_finish(hasher);
}

Digest lineage_of(const char *tool, Words sources)
{
    return digest_names(tool, sources);
}

Digest lineage_place(const char *directory, Words outputs)
{
    return digest_names(directory, outputs);
}
