#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "server/routes/blob_stream.h"
#include "server/routes/enclosed.h"

static bool read_subject(const Request *request, Digest *digest, GError **error)
{
    return digest_parse(request->subject, digest) ||
           fail(error, FARM_ERROR_INVALID, "a blob's name must be its SHA-256 digest in lower-case hex");
}

bool handle_blob_get(Request *request, GError **error)
{
    Digest digest;
    int64_t size = 0;
    int fd = read_subject(request, &digest, error)
                 ? storage_open(request->storage, request->namespace, &digest, &size, error)
                 : -1;
    return fd >= 0 && reply_with(request, MHD_HTTP_OK, BYTES_TYPE, MHD_create_response_from_fd64((uint64_t)size, fd));
}

bool handle_blob_put(Request *request, GError **error)
{
    Digest digest;
    g_autoptr(GPtrArray) digests = g_ptr_array_new();
    g_ptr_array_add(digests, digest.hex);
    return read_subject(request, &digest, error) &&
           evictor_admits(request->storage->evictor, request->declared_size, error) &&
           request_store_body(request, &digest, error) &&
           storage_grant(request->storage, request->namespace, request_blob_scope(request), digests, error) &&
           reply_json(request, MHD_HTTP_CREATED, json_pack("{si}", "stored", 1));
}

bool handle_blob_check(Request *request, GError **error)
{
    Digest digest;
    int64_t size;
    g_autoptr(GError) damage = NULL;
    if (!read_subject(request, &digest, error) ||
        !storage_size(request->storage, request->namespace, &digest, &size, error))
        return false;
    if (size < 0)
        return fail(error, FARM_ERROR_NOT_FOUND, "the farm has no blob %s", digest.hex);
    if (!storage_fetch(request->storage, request->namespace, WORDS(digest.hex), 1, error))
        return false;
    if (!store_check(request->storage->store, &digest, &damage))
        g_warning("%s", damage->message);
    return reply_json(request, MHD_HTTP_OK, json_pack("{sb}", "intact", !damage));
}

bool handle_blobs_put(Request *request, GError **error)
{
    g_autoptr(GBytes) body = request_body(request, error);
    g_autoptr(GPtrArray) stored = text_list_new();
    return body && enclosed_store(request, body, stored, error) &&
           reply_json(request, MHD_HTTP_CREATED, json_pack("{si}", "stored", stored->len));
}

static GPtrArray *read_digests(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    const json_t *list = json_object_get(body, "digests");
    g_autoptr(GPtrArray) digests = json_to_words(list);
    if (json_is_array(list) && digests->len == json_array_size(list) && digests->len <= MAX_BATCH_BLOBS)
        return g_steal_pointer(&digests);
    if (body)
        fail(error, FARM_ERROR_INVALID, "'digests' must be a list of at most %d digests", MAX_BATCH_BLOBS);
    return NULL;
}

bool handle_blobs_missing(Request *request, GError **error)
{
    g_autoptr(GPtrArray) digests = read_digests(request, error);
    g_autoptr(GPtrArray) missing =
        digests ? storage_missing(request->storage, request->namespace, request_blob_scope(request), digests, error)
                : NULL;
    return missing &&
           reply_json(request, MHD_HTTP_OK, json_pack("{so}", "missing", json_from_words(text_list_words(missing))));
}

bool handle_blobs_fetch(Request *request, GError **error)
{
    g_autoptr(GPtrArray) digests = read_digests(request, error);
    return digests && storage_require(request->storage, request->namespace, digests, error) &&
           reply_blobs(request, NULL, g_steal_pointer(&digests));
}
