#include "workers/fetch/ledger.h"

#include "common/base/fs.h"
#include "common/net/slow_call.h"

#include <string.h>

/* Past these, the job counts as having seen all refs; and is refused more commits by id. */
#define MAX_PREFIXES 1000
#define MAX_COMMITS 10000

struct Entry {
    GMutex lock;
    Fetch *answer;
    GPtrArray *prefixes, *tips, *commits;
    bool history;
    char *trouble; /* what broke, even if a later attempt got through */
};

struct Ledger {
    const Job *job;
    GMutex lock;
    GHashTable *entries; /* by what was asked */
    int64_t bytes;
    GError *failure;
};

static void entry_free(void *data)
{
    Entry *entry = data;
    g_mutex_clear(&entry->lock);
    shape_unref(entry->answer);
    g_ptr_array_unref(entry->prefixes);
    g_ptr_array_unref(entry->tips);
    g_ptr_array_unref(entry->commits);
    g_free(entry->trouble);
    g_free(entry);
}

Ledger *ledger_new(const Job *job)
{
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){job, .entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free)};
    g_mutex_init(&ledger->lock);
    return ledger;
}

void ledger_free(Ledger *ledger)
{
    g_hash_table_unref(ledger->entries);
    g_clear_error(&ledger->failure);
    g_mutex_clear(&ledger->lock);
    g_free(ledger);
}

void lookup_clear(Lookup *lookup)
{
    shape_unref(lookup->answer);
}

/* A query may hold a token. */
static char *name_of(const Fetch *fetch)
{
    g_autofree char *bare = g_strndup(fetch_address(fetch), MIN(strcspn(fetch_address(fetch), "?"), 2048));
    return text_printable(bare);
}

static bool refuse(const Fetch *fetch, FarmError code, const char *reason, GError **error)
{
    g_autofree char *name = name_of(fetch);
    return fail(error, code, "cannot fetch %s: %s", name, reason);
}

static bool is_the_farms(const GError *cause)
{
    return !error_is(cause, FARM_ERROR_SOURCE) && !error_is(cause, FARM_ERROR_TOO_LARGE) &&
           !error_is(cause, FARM_ERROR_INVALID) && !error_is(cause, FARM_ERROR_FORBIDDEN);
}

static void note_failure(Ledger *ledger, const Fetch *fetch, const char *reason, bool farms)
{
    g_autoptr(GError) failure = NULL;
    refuse(fetch, farms ? FARM_ERROR_SYSTEM : FARM_ERROR_INVALID, reason, &failure);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ledger->lock);
    if (ledger->failure && g_str_equal(ledger->failure->message, failure->message))
        return;
    job_say(ledger->job, "%s", failure->message);
    if (!error_is(ledger->failure, FARM_ERROR_SYSTEM)) {
        g_clear_error(&ledger->failure);
        ledger->failure = g_steal_pointer(&failure);
    }
}

/* With the entry's lock. A call that the job's own end cut short is nobody's failure. */
static bool note_trouble(const Lookup *lookup, const Fetch *fetch, const GError *cause, GError **error)
{
    if (!lookup->entry->trouble)
        lookup->entry->trouble = g_strdup(cause->message);
    if (!error_is(cause, FARM_ERROR_CANCELLED))
        note_failure(lookup->ledger, fetch, cause->message, is_the_farms(cause));
    return refuse(fetch, FARM_ERROR_SOURCE, cause->message, error);
}

static bool break_off(const Lookup *lookup, const GError *cause, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookup->entry->lock);
    return note_trouble(lookup, lookup->answer, cause, error);
}

static Entry *find_entry(Ledger *ledger, const Fetch *asked)
{
    g_autofree char *key = g_strconcat(asked->git ? "git " : "url ", fetch_address(asked), NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ledger->lock);
    Entry *entry = g_hash_table_lookup(ledger->entries, key);
    if (entry || g_hash_table_size(ledger->entries) == MAX_FETCHES)
        return entry;
    entry = g_new(Entry, 1);
    *entry = (Entry){.prefixes = text_list_new(), text_list_new(), text_list_new()};
    g_mutex_init(&entry->lock);
    g_hash_table_insert(ledger->entries, g_steal_pointer(&key), entry);
    return entry;
}

static void say_progress(const char *progress, void *ledger)
{
    job_say(((Ledger *)ledger)->job, "%s", progress);
}

static char *route(const Ledger *ledger, const char *path)
{
    return g_strconcat(path, "?lease=", ledger->job->task->lease->grant->lease, NULL);
}

static bool is_broken(const Fetch *answer)
{
    return g_strcmp0(answer->failure, FETCH_BROKEN) == 0;
}

/* With the entry's lock. Leaves it with an answer. */
static void ask_farm(const Lookup *lookup, const Fetch *asked)
{
    Ledger *ledger = lookup->ledger;
    g_autoptr(GError) cause = NULL;
    g_autofree char *target = route(ledger, "/v1/fetches");
    g_autoptr(json_t) question = shape_encode(&fetch_shape, asked);
    g_autoptr(json_t) reply = slow_call_json(lookup->api, target, question, &(Narrator){say_progress, ledger}, &cause);
    Fetch *answer = fetch_decode(reply, &cause);
    if (cause) {
        answer = shape_decode(&fetch_shape, question, NULL);
        answer->failure = g_strdup(FETCH_BROKEN);
        answer->message = g_strdup(cause->message);
    } else if (is_broken(answer)) {
        fail(&cause, FARM_ERROR_SOURCE, "%s", answer->message);
    }
    g_autofree char *name = name_of(answer);
    if (cause)
        note_trouble(lookup, answer, cause, NULL);
    else if (answer->failure)
        note_failure(ledger, answer, answer->message, false);
    else
        job_say(ledger->job, "fetching %s%s", name, answer->pinned ? ", as accelfarm.lock or deps pin it" : "");
    shape_unref(lookup->entry->answer);
    lookup->entry->answer = answer;
}

bool ledger_look_up(Ledger *ledger, Api *api, const Fetch *asked, Lookup *lookup, GError **error)
{
    Entry *entry = find_entry(ledger, asked);
    if (!entry) {
        const char *reason = "the job passes the limit of " G_STRINGIFY(MAX_FETCHES) " addresses";
        note_failure(ledger, asked, reason, false);
        return refuse(asked, FARM_ERROR_FORBIDDEN, reason, error);
    }
    *lookup = (Lookup){ledger, api, entry};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&entry->lock);
    if (!entry->answer || is_broken(entry->answer))
        ask_farm(lookup, asked);
    const Fetch *answer = lookup->answer = shape_ref(entry->answer);
    FarmError code = is_broken(answer)                                ? FARM_ERROR_SOURCE
                     : g_strcmp0(answer->failure, FETCH_MISSING) == 0 ? FARM_ERROR_NOT_FOUND
                                                                      : FARM_ERROR_FORBIDDEN;
    return !answer->failure || refuse(answer, code, answer->message, error);
}

static bool count_bytes(Ledger *ledger, int64_t bytes, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ledger->lock);
    ledger->bytes += bytes;
    return ledger->bytes <= ledger->job->task->worker->max_disk ||
           fail(error, FARM_ERROR_TOO_LARGE,
                "the job has fetched more than its disk limit; the worker's --max-disk raises it");
}

int ledger_open_file(const Lookup *lookup, GError **error)
{
    const Worker *worker = lookup->ledger->job->task->worker;
    const Digest *digest = &lookup->answer->sha256;
    g_autoptr(GPtrArray) digests = text_list_of(WORDS(digest->hex));
    g_autoptr(GError) cause = NULL;
    g_autoptr(BlobHold) hold = blob_cache_hold(worker->blobs);
    /* Checking drops a damaged copy, which is then downloaded again. */
    auto_fd int fd = store_open_checked(worker->store, worker->memo, digest);
    if (count_bytes(lookup->ledger, lookup->answer->size, &cause) && fd < 0 &&
        blob_cache_fetch(worker->blobs, lookup->api, digests, &cause))
        fd = store_open_blob(worker->store, digest, &cause);
    if (cause)
        break_off(lookup, cause, error);
    return cause ? -1 : g_steal_fd(&fd);
}

static json_t *refs_shown(const Entry *entry)
{
    return fetch_select_refs(entry->answer, text_list_words(entry->prefixes), text_list_words(entry->tips));
}

json_t *ledger_show_refs(const Lookup *lookup, Words prefixes, Words tips)
{
    Entry *entry = lookup->entry;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&entry->lock);
    bool has_room = entry->prefixes->len + entry->tips->len + g_strv_length((char **)prefixes) <= MAX_PREFIXES;
    strv_each (prefix, has_room ? prefixes : WORDS(""))
        text_list_add_once(entry->prefixes, prefix);
    strv_each (tip, has_room ? tips : NULL)
        text_list_add_once(entry->tips, tip);
    return fetch_select_refs(lookup->answer, prefixes, tips);
}

/* Gives the refs that the job has been shown. */
static json_t *note_wants(Entry *entry, const PackRequest *request, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&entry->lock);
    g_autoptr(json_t) shown = refs_shown(entry), tips = json_object();
    json_each_member (name, shown)
        json_object_set_new(tips, json_text(shown, name), json_true());
    strv_each (id, request->wants) {
        if (entry->commits->len == MAX_COMMITS)
            return fail_null(error, FARM_ERROR_TOO_LARGE, "the job passes the limit of %d commits by id", MAX_COMMITS);
        if (!json_flag(tips, id))
            text_list_add_once(entry->commits, id);
    }
    entry->history |= request->history;
    return g_steal_pointer(&shown);
}

typedef struct {
    Ledger *ledger;
    const ApiCall *call;
    _Atomic bool has_begun;
    bool hung_up; /* the job's git did */
} Delivery;

/* Once the pack flows, it is git that takes the time. */
static void say_until_delivery(const char *progress, void *context)
{
    Delivery *delivery = context;
    if (!delivery->has_begun)
        say_progress(progress, delivery->ledger);
}

static bool deliver(const void *data, size_t size, void *context, GError **error)
{
    Delivery *delivery = context;
    delivery->has_begun = true;
    if (!count_bytes(delivery->ledger, (int64_t)size, error))
        return false;
    delivery->hung_up = !delivery->call->sink(data, size, delivery->call->context, error);
    return !delivery->hung_up;
}

bool ledger_fetch_pack(const Lookup *lookup, const PackRequest *request, const ApiCall *call, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) shown = note_wants(lookup->entry, request, &cause);
    PackRequest whole = *request;
    whole.seen = &(Fetch){.git = lookup->answer->git, .refs = shown};
    g_autoptr(json_t) body = shape_encode(&pack_request_shape, &whole);
    g_autofree char *target = route(lookup->ledger, "/v1/fetches/pack");
    Delivery delivery = {lookup->ledger, call};
    g_autoptr(GBytes) reply = shown ? slow_call(lookup->api, &(ApiCall){.target = target, .sink = deliver, &delivery},
                                                body, &(Narrator){say_until_delivery, &delivery}, &cause)
                                    : NULL;
    return !cause || (delivery.hung_up ? fail_with(error, &cause) : break_off(lookup, cause, error));
}

static json_t *describe(const Entry *entry)
{
    Fetch record = *entry->answer;
    g_autoptr(json_t) shown = record.git && !record.failure ? refs_shown(entry) : NULL;
    record.refs = shown;
    record.head = json_object_get(shown, "HEAD") ? record.head : NULL;
    record.prefixes = entry->prefixes->len ? (GStrv)entry->prefixes->pdata : NULL;
    record.tips = entry->tips->len ? (GStrv)entry->tips->pdata : NULL;
    record.commits = entry->commits->len ? (GStrv)entry->commits->pdata : NULL;
    record.history = entry->history;
    if (entry->trouble) {
        record.failure = FETCH_BROKEN;
        record.message = entry->trouble;
    }
    return shape_encode(&fetch_shape, &record);
}

void ledger_report(const Ledger *ledger, json_t *result)
{
    g_autoptr(GPtrArray) keys = text_sorted_keys(ledger->entries);
    g_autoptr(json_t) fetched = json_array();
    list_each (const char, key, keys)
        json_array_append_new(fetched, describe(g_hash_table_lookup(ledger->entries, key)));
    if (keys->len > 0)
        json_object_set(result, "fetched", fetched);
}

const GError *ledger_failure(const Ledger *ledger)
{
    return ledger->failure;
}
