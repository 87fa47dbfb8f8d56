#include "client/cache/save.h"

#include "client/cache/chunker.h"
#include "client/cache/walk.h"
#include "common/listing.h"
#include "common/path.h"
#include "common/squeeze.h"
#include "common/store.h"

#include <stdio.h>
#include <unistd.h>

#define BATCH_SIZE (4 * MIB)
#define ATTEMPTS 3
#define PATIENCE_SECONDS 60

/* Where a chunk can be read again. */
typedef struct {
    Digest digest;
    const char *path; /* NULL for the listing */
    int64_t offset;
    size_t size;
} Piece;

typedef struct {
    Api *api;
    int root;
    Chunker *chunker;
    Squeezer *squeezer;
    GString *listing;
    GStringChunk *paths;
    GPtrArray *pieces;
    GHashTable *by_digest;
    const char *path; /* of the file being cut, with its digests and length so far */
    GString *digests;
    int64_t length;
    GString *batch;
    GString *squeezed;
    int64_t files, size, footprint, uploaded;
} Save;

static void save_clear(Save *save)
{
    chunker_free(save->chunker);
    squeezer_free(save->squeezer);
    g_string_chunk_free(save->paths);
    g_hash_table_unref(save->by_digest);
    g_ptr_array_unref(save->pieces);
    g_string_free(save->listing, true);
    g_string_free(save->digests, true);
    g_string_free(save->batch, true);
    g_string_free(save->squeezed, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Save, save_clear)

static void add_piece(Save *save, Piece piece)
{
    if (g_hash_table_contains(save->by_digest, piece.digest.hex))
        return;
    Piece *copy = g_memdup2(&piece, sizeof piece);
    g_ptr_array_add(save->pieces, copy);
    g_hash_table_insert(save->by_digest, copy->digest.hex, copy);
    save->footprint += store_footprint((int64_t)piece.size);
}

static bool note_chunk(const Chunk *chunk, void *context, GError **error G_GNUC_UNUSED)
{
    Save *save = context;
    add_piece(save, (Piece){chunk->digest, save->path, chunk->offset, chunk->size});
    g_string_append(save->digests, chunk->digest.hex);
    save->length += (int64_t)chunk->size;
    return true;
}

static bool fail_changed(const char *path, GError **error)
{
    return fail(error, FARM_ERROR_CONFLICT, "'%s' changed while it was being saved; save it once nothing writes it",
                path);
}

static bool list_file(Save *save, const char *path, GError **error)
{
    struct stat before, after;
    auto_fd int fd = fs_open_file_inside(save->root, path, &before, error);
    save->path = g_string_chunk_insert(save->paths, path);
    save->length = 0;
    g_string_truncate(save->digests, 0);
    if (fd < 0 || !chunker_cut(save->chunker, fd, path, note_chunk, save, error))
        return false;
    if (fstat(fd, &after) < 0 || save->length != before.st_size || after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
        after.st_mtim.tv_nsec != before.st_mtim.tv_nsec)
        return fail_changed(path, error);
    listing_append(save->listing, path, &before, save->digests->str);
    save->files++;
    save->size += save->length;
    return true;
}

static bool list_item(const Found *found, void *context, GError **error)
{
    Save *save = context;
    mode_t mode = found->status.st_mode;
    if (S_ISREG(mode))
        return list_file(save, found->path, error);
    if (!S_ISDIR(mode) && !S_ISLNK(mode)) {
        g_autofree char *shown = text_printable(found->path);
        fprintf(stderr, "accelfarm: leaving out '%s', which is a socket, a pipe or a device\n", shown);
        return true;
    }
    g_autofree char *value = S_ISLNK(mode) ? fs_read_link(found->parent, path_name(found->path), error) : g_strdup("");
    if (value)
        listing_append(save->listing, found->path, &found->status, value);
    return value;
}

static bool is_covered(Words paths, size_t index)
{
    for (size_t i = 0; paths[i]; i++) {
        const char *rest = path_below(paths[index], paths[i]);
        if (rest && (*rest || i < index))
            return true;
    }
    return false;
}

/* A link that was named is more likely meant as what it leads to than one that was found. */
static void warn_of_link(int root, const char *path)
{
    g_autofree char *target = fs_read_link(root, path, NULL);
    g_autofree char *shown = text_printable(path);
    if (target)
        fprintf(stderr, "accelfarm: '%s' is a link, and is saved without what it leads to\n", shown);
}

static bool list_paths(Save *save, Words paths, GError **error)
{
    g_autoptr(GError) cause = NULL;
    strv_each (path, paths)
        warn_of_link(save->root, path);
    for (size_t i = 0; paths[i]; i++)
        if (!is_covered(paths, i) && !walk_below(save->root, paths[i], list_item, save, &cause))
            return fail_as(error, FARM_ERROR_INVALID, &cause);
    return save->listing->len <= MAX_DIRECTORY_SIZE ||
           fail(error, FARM_ERROR_TOO_LARGE,
                "the list of these %" G_GINT64_FORMAT " files is larger than 64 MiB; save them under several keys",
                save->files);
}

static bool send_batch(Save *save, GError **error)
{
    if (save->batch->len == 0)
        return true;
    g_string_truncate(save->squeezed, 0);
    squeezer_add(save->squeezer, save->batch->str, save->batch->len, true, save->squeezed);
    bool pays = save->squeezed->len < save->batch->len - save->batch->len / 32;
    const GString *chosen = pays ? save->squeezed : save->batch;
    g_autoptr(GBytes) body = g_bytes_new_static(chosen->str, chosen->len);
    ApiCall call = {"POST", "/v1/cache/chunks", BATCH_MEDIA_TYPE, body,
                    .headers = pays ? WORDS("Content-Encoding: zstd") : NULL};
    g_autoptr(GBytes) reply = api_call(save->api, &call, error);
    save->uploaded += (int64_t)chosen->len;
    g_string_truncate(save->batch, 0);
    return reply;
}

static bool add_to_batch(Save *save, const Piece *piece, GError **error)
{
    batch_append_header(save->batch, &piece->digest, (int64_t)piece->size);
    if (!piece->path) {
        g_string_append_len(save->batch, save->listing->str, (gssize)piece->size);
        return true;
    }
    struct stat status;
    auto_fd int fd = fs_open_file_inside(save->root, piece->path, &status, error);
    if (fd < 0)
        return false;
    size_t start = save->batch->len;
    char *data = g_string_set_size(save->batch, start + piece->size)->str + start;
    bool same = pread(fd, data, piece->size, piece->offset) == (ssize_t)piece->size &&
                g_str_equal(digest_of(data, piece->size).hex, piece->digest.hex);
    return same || fail_changed(piece->path, error);
}

/* Deals with as many pieces from `first` on as one batch may hold. */
static bool upload_some(Save *save, unsigned first, GError **error)
{
    json_t *digests = json_array();
    for (unsigned i = first; i < MIN(save->pieces->len, first + MAX_BATCH_BLOBS); i++)
        json_array_append_new(digests, json_string(((const Piece *)save->pieces->pdata[i])->digest.hex));
    g_autoptr(json_t) question = json_pack("{so sI}", "digests", digests, "size", (json_int_t)save->footprint);
    g_autoptr(json_t) answer = api_json(save->api, "POST", "/v1/cache/chunks/missing", question, error);
    /* A farm that is down fails the step at once; one that was there is worth waiting for. */
    api_set_patience(save->api, PATIENCE_SECONDS);
    json_each (digest, json_object_get(answer, "missing")) {
        const Piece *piece =
            json_is_string(digest) ? g_hash_table_lookup(save->by_digest, json_string_value(digest)) : NULL;
        if (!piece)
            return fail(error, FARM_ERROR_FORBIDDEN, "the farm asked for a chunk that was not offered");
        if (!add_to_batch(save, piece, error) || (save->batch->len >= BATCH_SIZE && !send_batch(save, error)))
            return false;
    }
    return answer && send_batch(save, error);
}

static json_t *upload_and_commit(Save *save, const char *key, const Digest *listing, GError **error)
{
    for (unsigned first = 0; first < save->pieces->len; first += MAX_BATCH_BLOBS)
        if (!upload_some(save, first, error))
            return NULL;
    g_autoptr(json_t) entry = json_pack("{ss ss}", "key", key, "listing", listing->hex);
    return api_json_waiting(save->api, "POST", "/v1/cache/entries", entry, 300, error);
}

json_t *save_entry(Api *api, const char *key, int root, Words paths, GError **error)
{
    g_auto(Save) save = {api,
                         root,
                         chunker_new(),
                         squeezer_new(),
                         .listing = g_string_new(NULL),
                         .paths = g_string_chunk_new(64 * KIB),
                         .pieces = g_ptr_array_new_with_free_func(g_free),
                         .by_digest = g_hash_table_new(g_str_hash, g_str_equal),
                         .digests = g_string_new(NULL),
                         .batch = g_string_new(NULL),
                         .squeezed = g_string_new(NULL)};
    if (!list_paths(&save, paths, error))
        return NULL;
    Digest listing = digest_of(save.listing->str, save.listing->len);
    add_piece(&save, (Piece){listing, .size = save.listing->len});

    /* A busy farm may evict a chunk between its upload and the commit. */
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(json_t) saved = upload_and_commit(&save, key, &listing, &cause);
        if (saved)
            return json_pack("{ss ss sI sI sI}", "key", key, "scope", json_text_or(saved, "scope", ""), "files",
                             (json_int_t)save.files, "size", (json_int_t)save.size, "uploaded",
                             (json_int_t)save.uploaded);
        if (!error_is(cause, FARM_ERROR_INCOMPLETE)) {
            fail_with(error, &cause);
            return NULL;
        }
        if (attempt == ATTEMPTS) {
            fail(error, FARM_ERROR_INCOMPLETE, "the farm evicts '%s' faster than it arrives; raise its --max-size",
                 key);
            return NULL;
        }
    }
}
