#include "server/routes/routes.h"

#include "common/base/bounds.h"
#include "common/observe/record.h"
#include "common/project/environment.h"
#include "common/project/target.h"
#include "server/db/costs.h"
#include "server/db/units.h"
#include "server/queue/matching.h"
#include "server/queue/offers.h"
#include "server/queue/scheduler.h"
#include "server/routes/blob_stream.h"
#include "server/routes/enclosed.h"

/* Outputs up to this size go with the record that is likeliest to hold, so that a hit is one round trip. */
#define SENT_UNASKED (32 * MIB)

/* What a worker that is not running had may have changed, so no stamp vouches for it. */
static void add_dormant(json_t *toolchains, const Offer *offer)
{
    json_each (other, toolchains)
        if (json_equal(json_object_get(other, "identity"), json_object_get(offer->toolchain, "identity")) &&
            json_equal(json_object_get(other, "target"), json_object_get(offer->toolchain, "target")))
            return;
    json_t *toolchain = json_copy((json_t *)offer->toolchain);
    json_object_del(toolchain, "stamp");
    json_array_append_new(toolchains, toolchain);
}

bool handle_toolchains(Request *request, GError **error)
{
    g_autoptr(json_t) offers = workers_toolchains(request->db, request->namespace, error);
    if (offers && request->services->is_changing)
        return fail(error, FARM_ERROR_UNREACHABLE, "the farm is restarting");
    g_autoptr(json_t) toolchains = json_array();
    json_each (offer, offers) {
        json_t *toolchain = json_object_get(offer, "toolchain");
        if (!*json_text(offer, "fingerprint"))
            json_object_del(toolchain, "stamp");
        json_object_set(toolchain, "contents", json_object_get(offer, "contents"));
        json_array_append(toolchains, toolchain);
    }
    g_autoptr(GPtrArray) dormant = shape_list_new();
    bool unseen = false, start = request_parameter(request, "start") && request->role & ROLES_BUILDING;
    if (!offers || !request->services->queue->provider->add_offers(request->db, request->namespace, start, dormant,
                                                                   &unseen, error))
        return false;
    list_each (const Offer, offer, dormant)
        add_dormant(toolchains, offer);
    return reply_json(request, MHD_HTTP_OK, json_pack("{sO sb}", "toolchains", toolchains, "unseen", unseen));
}

/* A worker asks only for a job or a compile that it runs. Gives that action, or an empty one for any other caller. */
static Action *find_parent(const Request *request, GError **error)
{
    if (request->role != ROLE_WORKER)
        return shape_new(&action_shape);
    g_autoptr(Action) action =
        actions_find_lease(request->db, request->namespace, request_parameter(request, "lease"), error);
    if (!action || (action->id && !action->is_pass))
        return g_steal_pointer(&action);
    return fail_null(error, FARM_ERROR_FORBIDDEN,
                     "a worker may run units only for a job or a compile whose lease it holds");
}

static bool is_for_a_pass(const Action *parent)
{
    return parent->id && g_str_equal(parent->kind, "unit");
}

static json_t *vouch_for(const Services *services, const Result *result)
{
    g_autoptr(GString) text = record_signed_text(result->record.hex);
    g_autofree char *signature = key_sign(&services->identity->key, text);
    return json_pack("{ss ss}", "record", result->record.hex, "signature", signature);
}

/* Adds the result's record, and its outputs if they are small, unless one of them is gone. */
static bool choose_blobs(const Request *request, const Result *result, GPtrArray *chosen, GError **error)
{
    g_autoptr(GPtrArray) digests = text_list_new();
    text_list_extend(digests, WORDS(result->record.hex));
    text_list_extend(digests, result->blobs);
    int64_t total = 0;
    strv_each (hex, digests->pdata) {
        Digest digest;
        int64_t size = -1;
        if (digest_parse(hex, &digest) && !storage_size(request->storage, request->namespace, &digest, &size, error))
            return false;
        if (size < 0)
            return true;
        total += size;
    }
    if (total > SENT_UNASKED)
        g_ptr_array_set_size(digests, 1);
    g_ptr_array_extend_and_steal(chosen, g_steal_pointer(&digests));
    return true;
}

static bool add_earlier(const Request *request, json_t *head, GPtrArray *blobs, GError **error)
{
    g_autoptr(Result) result =
        units_find_earlier(request->db, request->namespace, request_parameter(request, "lineage"),
                           request_parameter(request, "place"), error);
    if (!result || !*result->record.hex)
        return result;
    json_object_set_new(head, "earlier", vouch_for(request->services, result));
    return choose_blobs(request, result, blobs, error);
}

/* Where the command has records of its own, these are seldom needed, and so are only named. */
static bool add_kin(const Request *request, const Digest *key, json_t *head, GPtrArray *blobs, GError **error)
{
    const char *kin = request_parameter(request, "kin");
    if (!kin)
        return true;
    g_autoptr(GPtrArray) results = units_find_kin(request->db, request->namespace, kin, key, error);
    g_autoptr(GPtrArray) unsent = text_list_new();
    json_t *list = json_array();
    json_object_set_new(head, "kin", list);
    list_each (const Result, result, results) {
        GPtrArray *chosen = json_array_size(json_object_get(head, "records")) > 0 ? unsent : blobs;
        unsigned before = chosen->len;
        if (!choose_blobs(request, result, chosen, error))
            return false;
        if (chosen->len > before)
            json_array_append_new(list, vouch_for(request->services, result));
    }
    return results;
}

bool handle_unit_lookup(Request *request, GError **error)
{
    Digest key;
    if (!digest_parse(request->subject, &key))
        return fail(error, FARM_ERROR_INVALID, "a command's key must be a SHA-256 digest in lower-case hex");
    g_autoptr(Action) parent = find_parent(request, error);
    if (!parent)
        return false;
    g_autoptr(GPtrArray) results =
        parent->no_cache ? shape_list_new() : units_find(request->db, request->namespace, &key, error);
    g_autoptr(json_t) head = json_pack("{s[] sb}", "records", "fresh", parent->no_cache);
    g_autoptr(GPtrArray) blobs = text_list_new();
    list_each (Result, result, results) {
        if (blobs->len == 0 && !choose_blobs(request, result, blobs, error))
            return false;
        if (blobs->len > 0)
            json_array_append_new(json_object_get(head, "records"), vouch_for(request->services, result));
    }
    return results && (blobs->len > 0 || add_earlier(request, head, blobs, error)) &&
           (parent->no_cache || add_kin(request, &key, head, blobs, error)) &&
           reply_blobs(request, head, g_steal_pointer(&blobs));
}

bool handle_unit_cost(Request *request, GError **error)
{
    g_autoptr(Action) parent = find_parent(request, error);
    g_autoptr(Cost) cost = parent ? costs_find(request->db, request->namespace, parent->selector, request->subject,
                                               request_parameter(request, "place"), error)
                                  : NULL;
    return cost && reply_json(request, MHD_HTTP_OK, json_pack("{sI}", "microseconds", (json_int_t)cost->microseconds));
}

/* What the daemon reads of a unit's request. The worker gets all of it. */
typedef struct {
    const UnitCommand *command;
    Digest lineage, place;
    const char *toolchain, *fingerprint, *memory, *machine;
    Digest environment, kin;
    bool again, no_cache, unless_full;
} Submitted;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Submitted, shape_unref)

/* clang-format off */
static const Shape submitted_shape = SHAPE(Submitted, "a unit",
    MEMBERS(Submitted, AS_TEXT, toolchain, fingerprint, memory, machine),
    MEMBERS(Submitted, AS_DIGEST, environment, kin),
    MEMBERS(Submitted, AS_FLAG, again, no_cache, unless_full),
    MEMBER(Submitted, command, AS_STRUCT, REQUIRED, &unit_command_shape),
    MEMBER(Submitted, lineage, AS_DIGEST, REQUIRED),
    MEMBER(Submitted, place, AS_DIGEST, REQUIRED));
/* clang-format on */

/* Those of `offers` that can run a unit. `wanted` is how their fingerprint must start. A draining worker still runs the
 * units of its own jobs. */
static GPtrArray *find_fitting(const GPtrArray *offers, const char *selector, const char *wanted, const Action *parent,
                               GError **error)
{
    g_autoptr(GPtrArray) fitting = shape_list_new();
    list_each (Offer, offer, offers)
        if (g_str_has_prefix(offer->fingerprint, wanted) && (parent->id || !offer->draining))
            g_ptr_array_add(fitting, shape_ref(offer));
    if (fitting->len > 0)
        return g_steal_pointer(&fitting);
    if (offers)
        fail(error, FARM_ERROR_NO_TOOLCHAIN, "no worker offers that build of %.200s now", selector);
    return NULL;
}

static GPtrArray *find_offers(const Request *request, const char *selector, GError **error)
{
    Db *db = request->db;
    g_autoptr(GPtrArray) offers = offers_find(db, request->services->lookups, request->namespace, selector, error);
    g_autoptr(GPtrArray) dormant = shape_list_new();
    if (!offers || (offers->len == 0 && !request->services->queue->provider->add_offers(db, request->namespace, false,
                                                                                        dormant, &(bool){0}, error)))
        return NULL;
    list_each (Offer, offer, dormant)
        if (g_str_equal(offer->selector, selector))
            g_ptr_array_add(offers, shape_ref(offer));
    return g_steal_pointer(&offers);
}

/* Completes `body` for the worker, and gives what equal units have in common. */
static Digest complete_body(const Request *request, json_t *body, const Submitted *unit, const Need *need,
                            const GPtrArray *enclosed)
{
    strv_each (key, WORDS("memory", "unless_full", "enclosed", "is_pass"))
        json_object_del(body, key);
    if (need->memory)
        json_object_set_new(body, "memory", json_sprintf("%" G_GINT64_FORMAT, need->memory));
    if (need->is_pass)
        json_object_set_new(body, "is_pass", json_true());
    /* Two machines' copies of a file seldom have one time, and mostly that changes nothing. */
    g_autoptr(json_t) timeless = json_copy(body);
    json_object_del(timeless, "key");
    if (!unit->command->timed && !unit->again)
        json_object_del(timeless, "times");
    /* A purge of a key takes the passes of its compiles too. */
    if (!need->is_pass)
        json_object_set_new(body, "key", json_string(request->key->name));
    if (enclosed->len > 0)
        json_object_set_new(body, "enclosed", json_from_words(text_list_words(enclosed)));
    return json_canonical_digest(timeless);
}

/* A unit on its way into the queue. */
typedef struct {
    json_t *body;
    const Submitted *unit;
    const Action *parent;
    const GPtrArray *enclosed;
    int64_t slots; /* of the workers that could run it */
} Arrival;

/* Its `id` is NULL where the farm is full, and the caller would rather not wait. */
static Action *queue_unit(Request *request, Arrival *arrival, GError **error)
{
    const Submitted *unit = arrival->unit;
    const Action *parent = arrival->parent;
    /* A job's code writes its units, so it is the job that says how much memory they may take. */
    Need need = {parent->memory, .environment = *unit->environment.hex ? unit->environment.hex : NULL,
                 .is_pass = is_for_a_pass(parent)};
    g_autofree char *target = unit->toolchain ? g_strndup(unit->toolchain, strcspn(unit->toolchain, "/")) : NULL;
    need.built_for = need.environment && target && target_find(target) ? target : NULL;
    if (!parent->id && unit->memory && *unit->memory && !text_parse_size(unit->memory, &need.memory, error))
        return NULL;
    g_autofree char *any = need.environment ? g_strconcat(ENVIRONMENT_SELECTOR, unit->machine, NULL) : NULL;
    const char *selector = parent->id ? parent->selector : any ? any : unit->toolchain ? unit->toolchain : "";
    const char *wanted = unit->fingerprint && !any ? unit->fingerprint : "";
    const char *owner = parent->id ? parent->owner : request->public_key;
    g_autoptr(GPtrArray) all = find_offers(request, selector, error);
    g_autoptr(GPtrArray) offers = find_fitting(all, selector, wanted, parent, error);
    if (!offers || !matching_keep_roomy(offers, &need, error))
        return NULL;
    arrival->slots = matching_slots(all, selector);
    Lane lane = {request->namespace, "unit", selector, wanted, owner, &need, .slots = arrival->slots};
    bool is_full = false;
    /* Where no worker runs yet, it is queued work that starts one. */
    if (unit->unless_full && lane.slots > 0 &&
        !units_is_full(request->db, request->namespace, selector, lane.slots, &is_full, error))
        return NULL;
    if (is_full)
        return shape_new(&action_shape);
    g_autoptr(Cost) cost =
        costs_find(request->db, request->namespace, selector, unit->lineage.hex, unit->place.hex, error);
    if (!cost)
        return NULL;
    NewAction action = {lane,
                        arrival->body,
                        complete_body(request, arrival->body, unit, &need, arrival->enclosed),
                        parent->no_cache || unit->no_cache,
                        parent->id ? parent : NULL,
                        *cost};
    return scheduler_submit_unit(request->db, &action, offers, error);
}

static bool reply_unit(Request *request, const Action *action, int64_t slots, GError **error)
{
    g_autoptr(json_t) head =
        json_pack("{ss ss so* sI s[]}", "id", action->id, "state", action->state, "message",
                  action->message ? json_from_bytes(action->message) : NULL, "slots", (json_int_t)slots, "records");
    g_autoptr(GPtrArray) blobs = text_list_new();
    if (g_str_equal(action->state, "succeeded")) {
        g_autoptr(Action) body = actions_get_result(request->db, action->id, error);
        g_autoptr(Result) result = body ? shape_decode(&result_shape, body->result, error) : NULL;
        if (!result || !choose_blobs(request, result, blobs, error))
            return false;
        json_array_append_new(json_object_get(head, "records"), vouch_for(request->services, result));
    }
    return reply_blobs(request, head, g_steal_pointer(&blobs));
}

bool handle_unit_get(Request *request, GError **error)
{
    bool may_wait = request_watch(request, request->subject);
    g_autoptr(Action) parent = find_parent(request, error);
    g_autoptr(Action) action = parent ? actions_get(request->db, request->subject, error) : NULL;
    if (!action)
        return false;
    if (g_strcmp0(action->namespace, request->namespace) != 0 || !g_str_equal(action->kind, "unit"))
        return fail(error, FARM_ERROR_NOT_FOUND, "there is no such unit");
    if (action->finished_at || may_wait)
        return !action->finished_at || reply_unit(request, action, 0, error);

    /* The caller would otherwise wait for a toolchain that has gone, or changed. */
    g_autoptr(GPtrArray) all = find_offers(request, action->selector, error);
    g_autoptr(GPtrArray) fitting = g_str_equal(action->state, "queued") || !all
                                       ? find_fitting(all, action->selector, action->wanted, parent, error)
                                       : g_ptr_array_ref(all);
    return fitting && units_watch(request->db, request->subject, parent->worker_id, error) &&
           reply_unit(request, action, matching_slots(all, action->selector), error);
}

/* With `wait`, it goes on as a request for the unit that it has queued. */
bool handle_unit_submit(Request *request, GError **error)
{
    if (request->subject)
        return handle_unit_get(request, error);
    g_autoptr(Action) parent = find_parent(request, error);
    g_autoptr(GPtrArray) enclosed = text_list_new();
    g_autoptr(json_t) body = parent ? enclosed_json(request, enclosed, error) : NULL;
    g_autoptr(Submitted) unit = shape_decode(&submitted_shape, body, error);
    if (!parent || !unit)
        return false;
    if (!*unit->command->argv)
        return fail(error, FARM_ERROR_INVALID, "a unit's command needs 'argv' and 'directory'");
    g_autoptr(GPtrArray) inputs = record_request_blobs(body);
    Arrival arrival = {body, unit, parent, enclosed};
    g_autoptr(Action) queued = storage_require(request->storage, request->namespace, inputs, error)
                                   ? queue_unit(request, &arrival, error)
                                   : NULL;
    if (queued && queued->id && request_parameter(request, "wait")) {
        request->subject = g_strdup(queued->id);
        return handle_unit_get(request, error);
    }
    return queued && (queued->id ? reply_json(request, MHD_HTTP_CREATED, json_pack("{ss}", "id", queued->id))
                                 : reply_json(request, MHD_HTTP_OK, json_pack("{ss}", "state", "full")));
}
