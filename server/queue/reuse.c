#include "server/queue/reuse.h"

#include "common/project/artifact.h"
#include "common/project/footprint.h"
#include "server/queue/matching.h"

/* Each costs a pass over the tree. */
#define MAX_SIMILAR 8

void search_clear(Search *search)
{
    shape_unref(search->hit);
    json_decref(search->earlier);
}

Digest reuse_family_of(const json_t *request)
{
    g_autoptr(json_t) family = json_copy((json_t *)request);
    json_object_del(family, "tree");
    json_object_del(family, "earlier");
    return json_canonical_digest(family);
}

/* A result that lacks its test is good only until a worker has the hardware. One from such a worker is final. */
static Result *read_result(const Search *search, const Action *action)
{
    g_autoptr(Result) result = shape_decode(&result_shape, action->result, NULL);
    bool lacks_test = result && g_strcmp0(result->test, "not run") == 0 && !result->had_hardware;
    return search->is_testable && lacks_test ? NULL : g_steal_pointer(&result);
}

/* Sets `*is_whole` to whether its fetches hold, and its blobs all exist. */
static bool check_whole(const Queue *queue, Search *search, const Result *result, bool *is_whole, GError **error)
{
    *is_whole = true;
    search->check.fetched = result->fetched;
    if (result->fetched && !queue->check_fetches(queue->context, &search->check, is_whole, error))
        return false;
    search->outdated |= !*is_whole;
    if (!*is_whole)
        return true;
    g_autoptr(GPtrArray) digests = artifacts_digests(result->artifacts);
    g_autoptr(GPtrArray) missing = storage_missing(queue->storage, search->check.namespace, NULL, digests, error);
    *is_whole = missing && missing->len == 0;
    return missing;
}

bool reuse_find_equal(const Queue *queue, Search *search, GError **error)
{
    g_autoptr(GPtrArray) kept = results_find(queue->db, search->check.namespace, search->key, error);
    list_each (Action, action, kept) {
        g_autoptr(Result) result =
            matching_has_fingerprint(search->offers, action->fingerprint) ? read_result(search, action) : NULL;
        bool is_whole = false;
        if (result && !check_whole(queue, search, result, &is_whole, error))
            return false;
        if (is_whole) {
            search->hit = shape_ref(action);
            break;
        }
    }
    return kept;
}

static bool source_holds(const Queue *queue, const Search *search, const json_t *encoded, const GPtrArray *listing)
{
    g_autoptr(Footprint) footprint = shape_decode(&footprint_shape, encoded, NULL);
    g_autoptr(GBytes) uses =
        footprint ? storage_read(queue->storage, search->check.namespace, &footprint->uses, MAX_FOOTPRINT_SIZE, NULL)
                  : NULL;
    if (!uses)
        return false;
    Digest now = footprint_of_source(uses, listing, json_object_get(search->check.request, "settings"));
    return digest_equal(&now, &footprint->source);
}

static void offer_to_worker(Search *search, const Action *action, const Result *result)
{
    search->earlier = search->earlier ? search->earlier : json_array();
    json_each (other, search->earlier)
        if (g_str_equal(json_text(other, "action"), action->id))
            return;
    json_array_append_new(search->earlier, json_pack("{ss sO}", "action", action->id, "footprint", result->footprint));
    search->has_fetched |= result->fetched != NULL;
}

bool reuse_find_similar(const Queue *queue, Search *search, GPtrArray **listing, GError **error)
{
    const char *namespace = search->check.namespace;
    Digest family = reuse_family_of(search->check.request), root;
    g_autoptr(GPtrArray) kept = results_find_family(queue->db, namespace, search->key, &family, MAX_SIMILAR, error);
    if (kept && kept->len > 0 && !*listing && json_digest(search->check.request, "tree", &root, error))
        *listing = storage_list_tree(queue->storage, namespace, &root, error);
    list_each (Action, action, *listing ? kept : NULL) {
        bool is_offered = matching_has_fingerprint(search->offers, action->fingerprint), is_whole = false;
        bool is_equal = digest_equal(&action->request_key, search->key);
        /* reuse_find_equal() has refused those. */
        g_autoptr(Result) result = is_equal && is_offered ? NULL : read_result(search, action);
        if (result && result->footprint && (is_equal || source_holds(queue, search, result->footprint, *listing)) &&
            !check_whole(queue, search, result, &is_whole, error))
            return false;
        if (is_whole && is_offered) {
            search->hit = shape_ref(action);
            bool was_kept;
            return results_share(queue->db, namespace, search->key, action->fingerprint, action->id, false, &was_kept,
                                 error);
        }
        if (is_whole)
            offer_to_worker(search, action, result);
    }
    return kept && (kept->len == 0 || *listing);
}
