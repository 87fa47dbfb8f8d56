#include "server/sources/notes.h"

#include "common/base/fs.h"
#include "common/base/path.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

char *notes_open(const Visit *visit, const char *subject, GError **error)
{
    g_autofree char *owner = g_strconcat(visit->namespace, " ", subject, NULL);
    g_autofree char *path = path_join(visit->folder, digest_of(owner, strlen(owner)).hex);
    auto_fd int folder = fs_make_folder(path, 0700, error);
    if (folder < 0)
        return NULL;
    /* Its time tells upkeep/retention.c that it is in use. */
    futimens(folder, NULL);
    if (symlinkat(visit->namespace, folder, MIRROR_NAMESPACE) < 0 && errno != EEXIST)
        return fail_errno_null(error, "cannot write in '%s'", path);
    return g_steal_pointer(&path);
}

static char *note_path(const char *folder, const char *topic)
{
    return g_strconcat(folder, "/note-", digest_of(topic, strlen(topic)).hex, NULL);
}

json_t *notes_recall(const char *folder, const char *topic)
{
    g_autofree char *path = note_path(folder, topic);
    return json_load_file(path, 0, NULL);
}

void notes_keep(const char *folder, const char *topic, const json_t *note)
{
    g_autofree char *path = note_path(folder, topic);
    g_autofree char *text = json_canonical(note);
    g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
}

json_t *notes_recall_tree(const Visit *visit, const char *folder, const char *topic)
{
    Digest root;
    g_autoptr(json_t) note = notes_recall(folder, topic);
    g_autoptr(GPtrArray) listing = json_digest(note, "tree", &root, NULL)
                                       ? storage_list_tree(visit->storage, visit->namespace, &root, NULL)
                                       : NULL;
    return listing ? g_steal_pointer(&note) : NULL;
}
