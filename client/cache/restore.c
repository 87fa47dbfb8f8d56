#include "client/cache/restore.h"

#include "client/cache/choice.h"
#include "client/cache/chunk_writer.h"
#include "client/cache/scratch.h"
#include "client/cache/unpack.h"
#include "client/cli/cli.h"
#include "common/base/folders.h"
#include "common/net/zstd_stream.h"

#include <string.h>

#define ATTEMPTS 4
#define PATIENCE_SECONDS 60

typedef struct {
    Api *api;
    DigestMemo *memo;
    const Wish *wish;
    Digest index;
    bool met_damage;
    RestoreFiles *files;
    Decompressor *decompressor;
    int64_t file_count, size, downloaded;
} Restore;

static bool receive(const void *data, size_t size, void *context, GError **error)
{
    Restore *restore = context;
    restore->downloaded += (int64_t)size;
    return decompressor_feed(restore->decompressor, data, size, error);
}

/* `wanted` is as the route takes it. A reply that breaks off is no failure: the caller sees what it still lacks. */
static bool fetch(Restore *restore, const char *wanted, BatchReader *reader, GError **error)
{
    /* Each chunk is checked here. The farm need check them too only to find the one that it must drop. */
    g_autoptr(json_t) request =
        json_pack("{ss ss* sb}", "listing", restore->index.hex, "wanted", wanted, "check", restore->met_damage);
    g_autofree char *text = json_canonical(request);
    g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
    g_autoptr(Decompressor) decompressor = restore->decompressor = decompressor_new(reader, INT64_MAX);
    ApiCall call = {
        "POST",          "/v1/cache/chunks/fetch", "application/json", body,
        .sink = receive, .context = restore,       .wait_seconds = 60, .headers = WORDS("Accept-Encoding: zstd")};
    g_autoptr(GError) cause = NULL;
    int64_t before = restore->downloaded;
    g_autoptr(GBytes) reply = api_call(restore->api, &call, &cause);
    return reply || (error_is(cause, FARM_ERROR_UNREACHABLE) && restore->downloaded > before) ||
           fail_with(error, &cause);
}

static bool fail_broken(GError **error)
{
    return fail(error, FARM_ERROR_UNREACHABLE, "the download keeps breaking off; run the command again to resume it");
}

static bool begin_index(void *text G_GNUC_UNUSED, const Digest *digest G_GNUC_UNUSED, int64_t size, GError **error)
{
    return size <= MAX_DIRECTORY_SIZE ||
           fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry whose list of files is larger than 64 MiB");
}

static bool add_to_index(void *text, const void *data, size_t size, GError **error)
{
    return begin_index(text, NULL, (int64_t)g_string_append_len(text, data, (gssize)size)->len, error);
}

static GBytes *download_index(Restore *restore, GError **error)
{
    static const BatchSink sink = {begin_index, add_to_index};
    for (int tries = 0; tries < ATTEMPTS; tries++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(BatchReader) reader = batch_reader_new_for(&sink, text);
        if (!fetch(restore, NULL, reader, error))
            return NULL;
        if (batch_reader_stored(reader)->len == 0)
            continue;
        if (g_str_equal(digest_of(text->str, text->len).hex, restore->index.hex))
            return g_string_free_to_bytes(g_steal_pointer(&text));
        return fail_null(error, FARM_ERROR_CORRUPT, "the entry's list of files arrived damaged");
    }
    fail_broken(error);
    return NULL;
}

static bool fetch_chunks(Restore *restore, const char *wanted, GError **error)
{
    ChunkWriter *writer = chunk_writer_begin(restore->files);
    g_autoptr(BatchReader) reader = chunk_writer_reader(writer);
    batch_reader_allow(reader, (unsigned)strlen(wanted));
    bool fetched = fetch(restore, wanted, reader, error);
    return chunk_writer_end(writer, fetched ? error : NULL) && fetched;
}

/* It goes on while each try brings more. */
static bool download_chunks(Restore *restore, const GPtrArray *chunks, GError **error)
{
    g_autofree char *wanted = g_strnfill(chunks->len, '0');
    for (unsigned vain = 0, before = UINT_MAX;;) {
        unsigned lacking = 0;
        for (unsigned i = 0; i < chunks->len; i++) {
            wanted[i] = restore_files_lacks(restore->files, chunks->pdata[i]) ? '1' : '0';
            lacking += wanted[i] == '1';
        }
        if (lacking == 0)
            return true;
        vain = lacking < before ? 0 : vain + 1;
        before = lacking;
        if (vain == ATTEMPTS)
            return fail_broken(error);
        if (!fetch_chunks(restore, wanted, error))
            return false;
    }
}

static void count_files(Restore *restore, const GArray *items)
{
    restore->file_count = restore->size = 0;
    array_each (const ArchiveItem, item, items) {
        const ArchiveItem *first =
            item->kind == ARCHIVE_HARD_LINK ? &g_array_index(items, ArchiveItem, item->first) : item;
        restore->file_count += first->kind == ARCHIVE_FILE;
        restore->size += item->kind == ARCHIVE_FILE ? item->size : 0;
    }
}

typedef enum {
    OUTCOME_WRITTEN,
    OUTCOME_FAILED,
    OUTCOME_NO_SCRATCH, /* another folder may do better */
} Outcome;

static Outcome download_and_write(Restore *restore, const GArray *items, const GPtrArray *chunks, bool in_cache,
                                  GError **error)
{
    const Root *root = restore->wish->root;
    g_autoptr(Scratch) scratch =
        in_cache ? scratch_in_cache(&restore->index, error) : scratch_at_destination(root, items, error);
    g_autoptr(RestoreFiles) files = restore->files = scratch ? restore_files_open(scratch->folder, error) : NULL;
    if (!files)
        return OUTCOME_NO_SCRATCH;
    g_autoptr(GError) cause = NULL;
    g_autoptr(Unpacker) unpacker = unpacker_plan(root, items, files, restore->memo, &cause);
    if (!unpacker || !download_chunks(restore, chunks, &cause) || !unpacker_write(unpacker, &cause)) {
        scratch->is_kept = in_cache && !restore_files_has_failed(files) && error_is(cause, FARM_ERROR_UNREACHABLE);
        fail_with(error, &cause);
        return restore_files_has_failed(files) ? OUTCOME_NO_SCRATCH : OUTCOME_FAILED;
    }
    g_clear_pointer(&scratch, scratch_free);
    unpacker_finish(unpacker);
    return OUTCOME_WRITTEN;
}

static bool take(Restore *restore, GError **error)
{
    g_autoptr(GBytes) index = download_index(restore, error);
    g_autoptr(GArray) items = index ? archive_index_parse(index, error) : NULL;
    g_autoptr(GArray) chosen = items ? choice_make(items, restore->wish->paths, error) : NULL;
    if (!chosen)
        return false;
    count_files(restore, chosen);
    scratch_clear_destination(restore->wish->root, chosen);
    g_autoptr(GPtrArray) chunks = archive_index_chunks(items);
    g_autoptr(GError) cause = NULL;
    Outcome outcome = download_and_write(restore, chosen, chunks, true, &cause);
    if (outcome != OUTCOME_NO_SCRATCH)
        return outcome == OUTCOME_WRITTEN || fail_with(error, &cause);
    g_autofree char *cache = folders_cache();
    cli_warn("restoring without the cache folder '%s': %s", cache, cause->message);
    return download_and_write(restore, chosen, chunks, false, error) == OUTCOME_WRITTEN;
}

static json_t *report(const Restore *restore, const json_t *entry)
{
    const char *key = json_text_or(entry, "key", "");
    return json_pack("{sb sb ss ss sI sI sI}", "hit", true, "exact", g_str_equal(key, restore->wish->key), "key", key,
                     "scope", json_text_or(entry, "scope", ""), "files", (json_int_t)restore->file_count, "size",
                     (json_int_t)restore->size, "downloaded", (json_int_t)restore->downloaded);
}

json_t *restore_entry(Api *api, DigestMemo *memo, const Wish *wish, GError **error)
{
    Restore restore = {api, memo, wish};
    g_autoptr(json_t) question = json_pack("{ss so}", "key", wish->key, "fallbacks", json_array());
    strv_each (prefix, wish->fallbacks)
        json_array_append_new(json_object_get(question, "fallbacks"), json_string(prefix));
    /* An entry may be replaced, evicted or found damaged after it was looked up. */
    for (int attempt = 1;; attempt++) {
        g_autoptr(json_t) answer = api_json_waiting(api, "POST", "/v1/cache/lookup", question, 60, error);
        const json_t *entry = json_object_get(answer, "entry");
        if (json_is_null(entry))
            return json_pack("{sb sb}", "hit", false, "exact", false);
        if (!answer || !json_digest(entry, "listing", &restore.index, error))
            return NULL;
        api_set_patience(api, PATIENCE_SECONDS);
        g_autoptr(GError) cause = NULL;
        if (take(&restore, &cause))
            return report(&restore, entry);
        restore.met_damage |= error_is(cause, FARM_ERROR_CORRUPT);
        if (attempt == ATTEMPTS || !(error_is(cause, FARM_ERROR_NOT_FOUND) || error_is(cause, FARM_ERROR_CORRUPT)))
            return fail_with_null(error, &cause);
    }
}
