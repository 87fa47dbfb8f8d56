#include "client/cache/restore.h"

#include "client/cache/unpack.h"
#include "common/bounds.h"
#include "common/fs.h"
#include "common/path.h"
#include "common/squeeze.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>

#define ATTEMPTS 4
#define PATIENCE_SECONDS 60
#define KEPT_SECONDS 86400

typedef struct {
    Api *api;
    DigestMemo *memo;
    const Wish *wish;
    Digest listing;
    Store *arrivals;
    Expander *expander;
    int64_t files, size, downloaded;
} Restore;

static bool receive(const void *data, size_t size, void *context, GError **error)
{
    Restore *restore = context;
    restore->downloaded += (int64_t)size;
    return expander_feed(restore->expander, data, size, error);
}

/* `wanted` is as the route takes it. Sets `*progressed` to whether a whole blob arrived. */
static bool fetch(Restore *restore, const char *wanted, bool *progressed, GError **error)
{
    g_autoptr(json_t) request = json_pack("{ss ss*}", "listing", restore->listing.hex, "wanted", wanted);
    g_autofree char *text = json_canonical(request);
    g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
    g_autoptr(BatchReader) reader = batch_reader_new(restore->arrivals);
    g_autoptr(Expander) expander = restore->expander = expander_new(reader, INT64_MAX);
    batch_reader_allow(reader, wanted ? (unsigned)strlen(wanted) : 1);
    ApiCall call = {
        "POST",          "/v1/cache/chunks/fetch", "application/json", body,
        .sink = receive, .context = restore,       .wait_seconds = 60, .headers = WORDS("Accept-Encoding: zstd")};
    g_autoptr(GBytes) reply = api_call(restore->api, &call, error);
    *progressed = batch_reader_stored(reader)->len > 0;
    return reply;
}

static bool has_arrived(const Restore *restore, const char *hex)
{
    Digest digest;
    return digest_parse(hex, &digest) && store_size(restore->arrivals, &digest) >= 0;
}

static char *still_wanted(const Restore *restore, const Unpacker *unpacker, const GPtrArray *chunks)
{
    char *wanted = g_strnfill(chunks->len, '0');
    for (unsigned i = 0; i < chunks->len; i++)
        if (unpacker_needs(unpacker, chunks->pdata[i]) && !has_arrived(restore, chunks->pdata[i]))
            wanted[i] = '1';
    return wanted;
}

/* Downloads what `unpacker` needs of `chunks`, or without them the listing. It goes on while each try brings more. */
static bool download(Restore *restore, const Unpacker *unpacker, const GPtrArray *chunks, GError **error)
{
    for (int vain = 0; vain < ATTEMPTS;) {
        g_autofree char *wanted = chunks ? still_wanted(restore, unpacker, chunks) : NULL;
        if (wanted ? !strchr(wanted, '1') : has_arrived(restore, restore->listing.hex))
            return true;
        g_autoptr(GError) cause = NULL;
        bool progressed;
        int64_t before = restore->downloaded;
        if (!fetch(restore, wanted, &progressed, &cause) &&
            (!error_is(cause, FARM_ERROR_UNREACHABLE) || restore->downloaded == before))
            return fail_with(error, &cause);
        vain = progressed ? 0 : vain + 1;
    }
    return fail(error, FARM_ERROR_UNREACHABLE, "the download keeps breaking off; run the command again to resume it");
}

static bool is_chosen(const Wish *wish, const char *path)
{
    return !wish->paths[0] || path_any_holds(wish->paths, path);
}

static GArray *choose_items(Restore *restore, const GArray *items)
{
    GArray *chosen = g_array_new(false, false, sizeof(Listed));
    restore->files = restore->size = 0;
    for (unsigned i = 0; i < items->len; i++) {
        const Listed *item = &g_array_index(items, Listed, i);
        if (!is_chosen(restore->wish, item->path))
            continue;
        g_array_append_vals(chosen, item, 1);
        restore->files += item->kind == LISTED_FILE;
        restore->size += item->size;
    }
    return chosen;
}

static bool download_and_write(Restore *restore, GError **error)
{
    g_autoptr(GBytes) listing = download(restore, NULL, NULL, error)
                                    ? store_read(restore->arrivals, &restore->listing, MAX_DIRECTORY_SIZE, error)
                                    : NULL;
    g_autoptr(GArray) items = listing ? listing_parse(listing, error) : NULL;
    if (!items)
        return false;
    g_autoptr(GPtrArray) chunks = listing_chunks(items);
    g_autoptr(GArray) chosen = choose_items(restore, items);
    g_autoptr(Unpacker) unpacker = unpacker_plan(restore->wish->root, chosen, restore->arrivals, restore->memo, error);
    return unpacker && download(restore, unpacker, chunks, error) && unpacker_write(unpacker, error);
}

static void drop_abandoned(const char *path)
{
    auto_fd int folder = fs_open_folder(AT_FDCWD, path, NULL);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : fs_list(folder, path, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        struct stat status;
        auto_fd int fd = fs_open_folder(folder, name, NULL);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &status) == 0 &&
            status.st_mtime < g_get_real_time() / G_USEC_PER_SEC - KEPT_SECONDS)
            fs_remove(folder, name, NULL);
    }
}

/* Locks a folder for this listing's chunks: the one that a cut download left, unless another process is using it. */
static int claim_folder(const Digest *listing, char **path, GError **error)
{
    g_autofree char *cache = config_cache_folder();
    g_autofree char *restores = path_join(cache, "restores");
    drop_abandoned(restores);
    for (unsigned number = 0;; number++) {
        g_free(*path);
        *path = g_strdup_printf("%s/%s-%u", restores, listing->hex, number);
        auto_fd int folder = fs_make_folder(*path, 0700, error);
        struct stat status;
        if (folder < 0)
            return -1;
        bool taken = flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
        if (!taken && (fstat(folder, &status) < 0 || status.st_nlink > 0))
            return g_steal_fd(&folder);
    }
}

static bool take(Restore *restore, GError **error)
{
    g_autofree char *path = NULL;
    auto_fd int lock = claim_folder(&restore->listing, &path, error);
    g_autoptr(Store) arrivals = restore->arrivals = lock < 0 ? NULL : store_open(path, error);
    if (!arrivals)
        return false;
    g_autoptr(GError) cause = NULL;
    bool done = download_and_write(restore, &cause);
    if (!error_is(cause, FARM_ERROR_UNREACHABLE))
        fs_remove(AT_FDCWD, path, NULL);
    return done || fail_with(error, &cause);
}

static json_t *report(const Restore *restore, const json_t *entry)
{
    const char *key = json_text_or(entry, "key", "");
    return json_pack("{sb sb ss ss sI sI sI}", "hit", true, "exact", g_str_equal(key, restore->wish->key), "key", key,
                     "scope", json_text_or(entry, "scope", ""), "files", (json_int_t)restore->files, "size",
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
        if (!answer || !json_digest(entry, "listing", &restore.listing, error))
            return NULL;
        api_set_patience(api, PATIENCE_SECONDS);
        g_autoptr(GError) cause = NULL;
        if (take(&restore, &cause))
            return report(&restore, entry);
        if (attempt == ATTEMPTS || !(error_is(cause, FARM_ERROR_NOT_FOUND) || error_is(cause, FARM_ERROR_CORRUPT))) {
            fail_with(error, &cause);
            return NULL;
        }
    }
}
