#include "server/sources/download.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "server/sources/notes.h"
#include "server/sources/unpack.h"
#include "server/sources/web.h"

#include <string.h>

#define MAX_DOWNLOAD_SIZE (4 * GIB)

static char *open_notes(const Visit *visit, const char *url, GError **error)
{
    g_autofree char *subject = g_strconcat("file ", url, NULL);
    return notes_open(visit, subject, error);
}

static bool receive(const Visit *visit, const char *url, Digest *digest, int64_t *size, GError **error)
{
    g_autofree char *bare = g_strndup(url, strcspn(url, "?"));
    visit_announce(visit, bare, NULL);
    g_autoptr(TempFile) file = store_begin(visit->storage->store, error);
    g_autofree char *sender =
        file ? web_call(visit, &(WebCall){RULE_URL, url, .limit = MAX_DOWNLOAD_SIZE, file}, error) : NULL;
    if (!sender)
        return false;
    *digest = *temp_file_digest(file);
    *size = temp_file_size(file);
    return web_keep(visit, file, error);
}

bool download_file(const Visit *visit, const char *url, const Digest *expected, Digest *digest, int64_t *size,
                   GError **error)
{
    g_autofree char *folder = open_notes(visit, url, error);
    if (!folder)
        return false;
    /* That the namespace has such a blob is not enough: knowing a digest must not let a job read it. */
    g_autoptr(json_t) earlier = expected ? notes_recall(folder, expected->hex) : NULL;
    if (earlier && storage_size(visit->storage, visit->namespace, expected, size, NULL) && *size >= 0) {
        *digest = *expected;
        return true;
    }
    if (!receive(visit, url, digest, size, error))
        return false;
    g_autoptr(json_t) note = json_object();
    notes_keep(folder, digest->hex, note);
    return !expected || digest_equal(expected, digest) ||
           fail(error, FARM_ERROR_SOURCE, "the server's file has the SHA-256 %s, and not %s", digest->hex,
                expected->hex);
}

bool download_archive(const Visit *visit, const char *url, const Digest *expected, Digest *tree, GError **error)
{
    g_autofree char *folder = open_notes(visit, url, error);
    g_autofree char *topic = g_strconcat("tree of ", expected->hex, NULL);
    g_autoptr(json_t) earlier = folder ? notes_recall_tree(visit, folder, topic) : NULL;
    if (earlier)
        return json_digest(earlier, "tree", tree, error);
    Digest digest;
    int64_t size;
    auto_fd int fd = folder && download_file(visit, url, expected, &digest, &size, error)
                         ? storage_open(visit->storage, visit->namespace, &digest, &size, error)
                         : -1;
    if (fd < 0 || !unpack_archive(visit, fd, tree, error))
        return false;
    g_autoptr(json_t) note = json_pack("{ss}", "tree", tree->hex);
    notes_keep(folder, topic, note);
    return true;
}
