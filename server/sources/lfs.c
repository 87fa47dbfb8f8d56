#include "server/sources/lfs.h"

#include "common/base/bounds.h"
#include "server/sources/url.h"
#include "server/sources/web.h"

#include <string.h>

/* As many as git-lfs asks for, and as the common hosts take. */
#define BATCH_SIZE 100U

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

/* The server's word on each of `files`, by its digest. */
static json_t *ask_for(const Visit *visit, const char *endpoint, const LargeFile *files, size_t count, GError **error)
{
    json_t *objects = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(objects,
                              json_pack("{ss sI}", "oid", files[i].digest.hex, "size", (json_int_t)files[i].size));
    g_autoptr(json_t) question =
        json_pack("{ss s[s] so}", "operation", "download", "transfers", "basic", "objects", objects);
    g_autofree char *url = g_strconcat(endpoint, "/objects/batch", NULL);
    g_autofree char *body = json_canonical(question);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *answered = web_call(visit, &(WebCall){RULE_GIT, url, NULL, body, 16 * MIB, .text = text}, error);
    g_autoptr(json_t) answer = answered ? json_parse(text->str, text->len, "the answer", NULL) : NULL;
    json_t *offers = answered ? json_object() : NULL;
    json_each (object, json_object_get(answer, "objects"))
        json_object_set(offers, json_text_or(object, "oid", ""), object);
    return offers;
}

static bool download(const Visit *visit, const json_t *offer, WebCall *call, GError **error)
{
    const json_t *action = json_object_get(json_object_get(offer, "actions"), "download");
    const json_t *refusal = json_object_get(offer, "error");
    if (refusal && json_int(refusal, "code") != 404) {
        g_autofree char *reason = text_printable(json_text_or(refusal, "message", "it gives no reason"));
        return fail(error, FARM_ERROR_SOURCE, "the server refuses it with code %d: %.300s",
                    (int)json_int(refusal, "code"), reason);
    }
    if (!json_text(action, "href"))
        return fail(error, FARM_ERROR_SOURCE, "the server does not have it; run 'git lfs push --all'");
    call->url = json_text(action, "href");
    call->headers = json_object_get(action, "header");
    g_autofree char *sender = web_call(visit, call, error);
    return sender;
}

static bool copy_local(const Mirror *mirror, const Digest *digest, const WebCall *call, GError **error)
{
    strv_each (folder, WORDS("", "/.git", ".git")) {
        g_autofree char *path = g_strdup_printf("%s%s/lfs/objects/%.2s/%.2s/%s", url_path(mirror->address), folder,
                                                digest->hex, digest->hex + 2, digest->hex);
        if (g_file_test(path, G_FILE_TEST_EXISTS))
            return web_copy_file(mirror->visit, call, path, error);
    }
    return fail(error, FARM_ERROR_SOURCE, "the repository does not have it; run 'git lfs push --all'");
}

/* Without `offers`, the repository is a folder of this machine. */
static bool fetch_one(const Mirror *mirror, const json_t *offers, const LargeFile *large, GError **error)
{
    const Visit *visit = mirror->visit;
    if (large->size > MAX_BLOB_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE, "it passes the limit of 64 GiB for one file");
    g_autoptr(TempFile) file = store_begin(visit->storage->store, error);
    WebCall call = {RULE_GIT, .limit = large->size, file};
    if (!file || !(offers ? download(visit, json_object_get(offers, large->digest.hex), &call, error)
                          : copy_local(mirror, &large->digest, &call, error)))
        return false;
    if (!digest_equal(temp_file_digest(file), &large->digest))
        return fail(error, FARM_ERROR_SOURCE, "the server's copy is damaged; push it again");
    return web_keep(visit, file, error);
}

static bool fetch_batch(const Mirror *mirror, const char *endpoint, const LargeFile *files, size_t count,
                        GError **error)
{
    g_autoptr(json_t) offers = endpoint ? ask_for(mirror->visit, endpoint, files, count, error) : NULL;
    for (size_t i = 0; i < count; i++) {
        if ((endpoint && !offers) || !fetch_one(mirror, offers, &files[i], error)) {
            g_prefix_error(error, "the LFS file '%s': ", files[i].path);
            return false;
        }
    }
    return true;
}

/* Those that the namespace lacks, each once. They borrow their paths. */
static GArray *find_lacking(const Visit *visit, const GArray *files, GError **error)
{
    g_autoptr(GArray) lacking = g_array_new(false, false, sizeof(LargeFile));
    g_autoptr(json_t) seen = json_object();
    array_each (const LargeFile, file, files) {
        int64_t held;
        if (!storage_size(visit->storage, visit->namespace, &file->digest, &held, error))
            return NULL;
        if (held < 0 && !json_flag(seen, file->digest.hex))
            g_array_append_vals(lacking, file, 1);
        json_object_set_new(seen, file->digest.hex, json_true());
    }
    return g_steal_pointer(&lacking);
}

bool lfs_fetch(const Mirror *mirror, const char *endpoint, const GArray *files, GError **error)
{
    g_autoptr(GArray) lacking = find_lacking(mirror->visit, files, error);
    if (!lacking || lacking->len == 0)
        return lacking;
    g_autofree char *usual = url_path(mirror->address) ? NULL : usual_endpoint(mirror->address);
    g_autofree char *subject = g_strconcat("the LFS files of ", mirror->url, NULL);
    visit_announce(mirror->visit, subject, NULL);
    for (unsigned at = 0; at < lacking->len; at += BATCH_SIZE)
        if (!fetch_batch(mirror, endpoint ? endpoint : usual, &g_array_index(lacking, LargeFile, at),
                         MIN(BATCH_SIZE, lacking->len - at), error))
            return false;
    return true;
}
