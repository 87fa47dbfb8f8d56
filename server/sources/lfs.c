#include "server/sources/lfs.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "server/sources/web.h"

#include <string.h>
#include <unistd.h>

bool lfs_parse_pointer(const char *text, size_t length, Digest *digest, int64_t *size)
{
    if (length == 0 || length > KIB)
        return false;
    g_autofree char *copy = g_strndup(text, length);
    if (!g_str_has_prefix(copy, "version https://git-lfs.github.com/spec/v1"))
        return false;
    const char *id = strstr(copy, "\noid sha256:"), *number = strstr(copy, "\nsize ");
    g_autofree char *hex = id ? g_strndup(id + strlen("\noid sha256:"), DIGEST_LENGTH) : NULL;
    *size = number ? g_ascii_strtoll(number + strlen("\nsize "), NULL, 10) : -1;
    return *size >= 0 && digest_parse(hex, digest);
}

/* A host that serves a repository over SSH serves its large files over HTTPS. */
static char *usual_endpoint(const char *url)
{
    g_autoptr(GRegex) ssh =
        g_regex_new("^(?|(?:ssh|git)://(?:[^/]*@)?([^/:]+)(?::\\d+)?/|[^/:]*@([^/:]+):/?)", 0, 0, NULL);
    g_autofree char *web = g_regex_replace(ssh, url, -1, 0, "https://\\1/", 0, NULL);
    return g_strconcat(web, g_str_has_suffix(web, ".git") ? "" : ".git", "/info/lfs", NULL);
}

static bool download(const Mirror *mirror, const char *endpoint, const Digest *digest, int64_t size, TempFile *file,
                     GError **error)
{
    g_autofree char *usual = usual_endpoint(mirror->url);
    g_autofree char *url = g_strconcat(endpoint ? endpoint : usual, "/objects/batch", NULL);
    g_autoptr(json_t) question = json_pack("{ss s[s] s[{ss sI}]}", "operation", "download", "transfers", "basic",
                                           "objects", "oid", digest->hex, "size", (json_int_t)size);
    g_autofree char *body = json_canonical(question);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *answered = web_call(mirror->visit, &(WebCall){url, NULL, body, MIB, .text = text}, error);
    if (!answered)
        return false;
    g_autoptr(json_t) answer = json_parse(text->str, text->len, "the answer", NULL);
    const json_t *object = json_array_get(json_object_get(answer, "objects"), 0);
    const json_t *action = json_object_get(json_object_get(object, "actions"), "download");
    if (!json_text(action, "href"))
        return fail(error, FARM_ERROR_SOURCE, "the server does not have it; run 'git lfs push --all'");
    WebCall call = {json_text(action, "href"), json_object_get(action, "header"), NULL, size, .file = file};
    g_autofree char *sender = web_call(mirror->visit, &call, error);
    return sender;
}

static bool copy_local(const char *repository, const Digest *digest, TempFile *file, GError **error)
{
    auto_fd int fd = -1;
    strv_each (folder, WORDS("", "/.git")) {
        g_autofree char *path = g_strdup_printf("%s%s/lfs/objects/%.2s/%.2s/%s", repository, folder, digest->hex,
                                                digest->hex + 2, digest->hex);
        if (fd < 0)
            fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    }
    char buffer[65536];
    ssize_t got = -1;
    while (fd >= 0 && (got = read(fd, buffer, sizeof buffer)) > 0)
        if (!temp_file_write(file, buffer, (size_t)got, error))
            return false;
    return got == 0 || fail(error, FARM_ERROR_SOURCE, "the repository does not have it; run 'git lfs push --all'");
}

bool lfs_fetch(const Mirror *mirror, const char *endpoint, const Digest *digest, int64_t size, GError **error)
{
    const Storage *storage = mirror->visit->storage;
    int64_t held;
    if (size > MAX_BLOB_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "it passes the limit of 64 GiB for one file");
    if (!storage_size(storage, mirror->visit->namespace, digest, &held, error))
        return false;
    if (held >= 0)
        return true;
    g_autoptr(TempFile) file = store_begin(storage->store, error);
    bool is_local = !endpoint && g_str_has_prefix(mirror->url, "file://");
    if (!file || !(is_local ? copy_local(mirror->url + strlen("file://"), digest, file, error)
                            : download(mirror, endpoint, digest, size, file, error)))
        return false;
    if (!digest_equal(temp_file_digest(file), digest))
        return fail(error, FARM_ERROR_SOURCE, "the server's copy is damaged; push it again");
    return store_commit(storage->store, file, digest, error);
}
