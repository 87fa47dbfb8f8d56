#include "client/cache/restore.h"

#include "client/cache/intake.h"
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
    bool met_damage;
    Store *store; /* keeps the listing */
    Stage *stage;
    Expander *expander;
    int64_t files, size, downloaded;
} Restore;

static bool receive(const void *data, size_t size, void *context, GError **error)
{
    Restore *restore = context;
    restore->downloaded += (int64_t)size;
    return expander_feed(restore->expander, data, size, error);
}

/* `wanted` is as the route takes it. A reply that breaks off is no failure: the caller sees what it still lacks. */
static bool fetch(Restore *restore, const char *wanted, BatchReader *reader, GError **error)
{
    /* Each chunk is checked here. The farm need check them too only to find the one that it must drop. */
    g_autoptr(json_t) request =
        json_pack("{ss ss* sb}", "listing", restore->listing.hex, "wanted", wanted, "check", restore->met_damage);
    g_autofree char *text = json_canonical(request);
    g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
    g_autoptr(Expander) expander = restore->expander = expander_new(reader, INT64_MAX);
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

static bool download_listing(Restore *restore, GError **error)
{
    for (int tries = 0; store_size(restore->store, &restore->listing) < 0; tries++) {
        if (tries == ATTEMPTS)
            return fail_broken(error);
        g_autoptr(BatchReader) reader = batch_reader_new(restore->store);
        if (!fetch(restore, NULL, reader, error))
            return false;
    }
    return true;
}

static bool fetch_chunks(Restore *restore, const char *wanted, GError **error)
{
    Intake *intake = intake_begin(restore->stage);
    g_autoptr(BatchReader) reader = intake_reader(intake);
    batch_reader_allow(reader, (unsigned)strlen(wanted));
    bool fetched = fetch(restore, wanted, reader, error);
    return intake_end(intake, fetched ? error : NULL) && fetched;
}

/* It goes on while each try brings more. */
static bool download_chunks(Restore *restore, const GPtrArray *chunks, GError **error)
{
    g_autofree char *wanted = g_strnfill(chunks->len, '0');
    for (unsigned vain = 0, before = UINT_MAX;;) {
        unsigned lacking = 0;
        for (unsigned i = 0; i < chunks->len; i++) {
            wanted[i] = stage_lacks(restore->stage, chunks->pdata[i]) ? '1' : '0';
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

static bool download_and_write(Restore *restore, int folder, GError **error)
{
    g_autoptr(GBytes) listing = download_listing(restore, error)
                                    ? store_read(restore->store, &restore->listing, MAX_DIRECTORY_SIZE, error)
                                    : NULL;
    g_autoptr(GArray) items = listing ? listing_parse(listing, error) : NULL;
    if (!items)
        return false;
    g_autoptr(GPtrArray) chunks = listing_chunks(items);
    g_autoptr(GArray) chosen = choose_items(restore, items);
    g_autoptr(Stage) stage = restore->stage = stage_open(folder, error);
    g_autoptr(Unpacker) unpacker =
        stage ? unpacker_plan(restore->wish->root, chosen, stage, restore->memo, error) : NULL;
    return unpacker && download_chunks(restore, chunks, error) && unpacker_write(unpacker, error);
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

/* Locks a folder for this listing's files: the one that a cut download left, unless another process is using it. */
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
    auto_fd int folder = claim_folder(&restore->listing, &path, error);
    g_autoptr(Store) store = restore->store = folder < 0 ? NULL : store_open(path, error);
    if (!store)
        return false;
    g_autoptr(GError) cause = NULL;
    bool done = download_and_write(restore, folder, &cause);
    restore->met_damage |= error_is(cause, FARM_ERROR_CORRUPT);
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
