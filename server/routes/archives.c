#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/content/cache_key.h"
#include "common/net/zstd_stream.h"
#include "server/http/journal.h"
#include "server/routes/blob_stream.h"
#include "server/routes/views.h"

#include <string.h>

static json_t *entry_view(const json_t *row)
{
    return json_pack("{ss ss ss sI ss so}", "key", json_text(row, "key"), "scope", json_text(row, "scope"), "listing",
                     json_text(row, "digest"), "size", (json_int_t)json_int(row, "size"), "saved_by",
                     json_text(row, "key_name"), "saved", view_time(json_int(row, "created_at")));
}

static bool header_names_zstd(const Request *request, const char *name)
{
    const char *value = request_header(request, name);
    return value && strstr(value, "zstd");
}

bool handle_chunks_missing(Request *request, GError **error)
{
    CacheUser user = request_cache_user(request);
    g_autoptr(json_t) body = request_json(request, error);
    if (!body || !evictor_admits(request->storage->evictor, json_int(body, "size"), error))
        return false;
    const json_t *list = json_object_get(body, "digests");
    bool valid = json_is_array(list) && json_array_size(list) <= MAX_BATCH_BLOBS;
    json_each (item, list)
        valid = valid && digest_parse(json_string_value(item), &(Digest){0});
    if (!valid)
        return fail(error, FARM_ERROR_INVALID, "'digests' must be a list of at most %d digests", MAX_BATCH_BLOBS);
    g_autoptr(GPtrArray) digests = json_to_words(list);
    g_autoptr(GPtrArray) missing = archives_missing(request->services->archives, &user, digests, error);
    return missing &&
           reply_json(request, MHD_HTTP_OK, json_pack("{so}", "missing", json_from_words(text_list_words(missing))));
}

static bool read_batch(Request *request, BatchReader *reader, GError **error)
{
    g_autoptr(GBytes) body = request_body(request, error);
    if (!body)
        return false;
    size_t size;
    const void *data = g_bytes_get_data(body, &size);
    g_autoptr(Decompressor) decompressor =
        header_names_zstd(request, "content-encoding") ? decompressor_new(reader, MAX_CHUNK_BATCH_SIZE) : NULL;
    return (decompressor ? decompressor_feed(decompressor, data, size, error)
                         : batch_reader_feed(reader, data, size, error)) &&
           batch_reader_finish(reader, error);
}

bool handle_chunks_put(Request *request, GError **error)
{
    CacheUser user = request_cache_user(request);
    g_autoptr(BatchReader) reader = batch_reader_new(request->storage->store);
    const GPtrArray *stored = batch_reader_stored(reader);
    bool whole = read_batch(request, reader, error);
    /* What came before a fault is on disk, and must be on record too. */
    return archives_receive(request->services->archives, &user, stored, whole ? error : NULL) && whole &&
           reply_json(request, MHD_HTTP_CREATED, json_pack("{si}", "stored", stored->len));
}

bool handle_chunks_fetch(Request *request, GError **error)
{
    CacheUser user = request_cache_user(request);
    Digest index;
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(GPtrArray) blobs =
        body && json_digest(body, "listing", &index, error)
            ? archives_blobs(request->services->archives, &user, &index, json_text(body, "wanted"), error)
            : NULL;
    return blobs && reply_chunks(request, g_steal_pointer(&blobs), !json_is_false(json_object_get(body, "check")),
                                 header_names_zstd(request, "accept-encoding"));
}

bool handle_archive_put(Request *request, GError **error)
{
    CacheUser user = request_cache_user(request);
    Digest index;
    g_autoptr(json_t) body = request_json(request, error);
    const char *key = json_text(body, "key");
    if (!body || !cache_key_check(key, error) || !json_digest(body, "listing", &index, error) ||
        !archives_commit(request->services->archives, &user, key, &index, error))
        return false;
    journal_cache_change(request, false, ARCHIVE_TOOL, user.scope, key);
    return reply_json(request, MHD_HTTP_CREATED, json_pack("{ss ss}", "key", key, "scope", user.scope));
}

bool handle_archive_lookup(Request *request, GError **error)
{
    CacheUser user = request_cache_user(request);
    g_autoptr(json_t) body = request_json(request, error);
    const json_t *fallbacks = json_object_get(body, "fallbacks");
    if (!body || !cache_key_check(json_text(body, "key"), error))
        return false;
    if (fallbacks && (!json_is_array(fallbacks) || json_array_size(fallbacks) > MAX_FALLBACKS))
        return fail(error, FARM_ERROR_INVALID, "'fallbacks' must be a list of at most %d prefixes", MAX_FALLBACKS);
    g_autoptr(json_t) row = archives_find(request->services->archives, &user, json_text(body, "key"), true, error);
    json_each (prefix, fallbacks)
        if (json_is_null(row))
            row = cache_key_check(json_string_value(prefix), error)
                      ? archives_find(request->services->archives, &user, json_string_value(prefix), false, error)
                      : NULL;
    if (row)
        activity_note_cache(request->services->activity, request->namespace, ARCHIVE_TOOL, !json_is_null(row));
    return row &&
           reply_json(request, MHD_HTTP_OK, json_pack("{so}", "entry", json_is_null(row) ? row : entry_view(row)));
}

bool handle_archive_list(Request *request, GError **error)
{
    CacheUser user = request_cache_user(request);
    const char *prefix = request_parameter(request, "prefix");
    int64_t limit = 1000;
    if (!request_number(request, "limit", 100000, &limit, error) || (prefix && !cache_key_check(prefix, error)))
        return false;
    if (request->role == ROLE_ADMIN)
        user.scope = NULL;
    g_autoptr(json_t) rows = cache_archives(request->db, &user, prefix ? prefix : "", false, limit, error);
    g_autoptr(json_t) entries = json_array();
    json_each (row, rows)
        json_array_append_new(entries, entry_view(row));
    return rows && reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "entries", entries));
}

bool handle_archive_delete(Request *request, GError **error)
{
    CacheUser user = request_cache_user(request);
    const char *key = request_parameter(request, "key"), *scope = request_parameter(request, "scope");
    if (!cache_key_check(key, error))
        return false;
    if (scope && request->role != ROLE_ADMIN && !g_str_equal(scope, user.scope))
        return fail(error, FARM_ERROR_FORBIDDEN, "only an admin can delete outside its own scope, '%s'", user.scope);
    user.scope = scope ? scope : user.scope;
    g_autoptr(json_t) row = cache_delete(request->db, &user, ARCHIVE_TOOL, key, error);
    if (json_is_null(row))
        return fail(error, FARM_ERROR_NOT_FOUND, "the scope '%s' has no entry '%s'; see 'accelfarm cache list'",
                    user.scope, key);
    if (row)
        journal_cache_change(request, true, ARCHIVE_TOOL, user.scope, key);
    return row && cache_release_chunks(request->db, &user, json_text(row, "digest"), error) &&
           reply_json(request, MHD_HTTP_OK, entry_view(row));
}
