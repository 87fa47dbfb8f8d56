#include "server/queue/offers.h"

#define LIFE (20 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    GPtrArray *offers;
} Answer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Answer, shape_unref)

static const Shape answer_shape = SHAPE(Answer, "offers", MEMBER(Answer, offers, AS_LIST, .shape = &offer_shape));

GPtrArray *offers_find(Db *db, LookupCache *lookups, const char *namespace, const char *selector, GError **error)
{
    g_autofree char *viewer = g_strconcat(namespace, selector ? " " : NULL, selector, NULL);
    g_autoptr(Answer) answer = lookup_cache_get(lookups, TOPIC_OFFERS, viewer, LIFE);
    if (!answer) {
        int64_t mark = g_get_monotonic_time();
        GPtrArray *found = workers_distinct_offers(db, namespace, selector, g_get_real_time(), error);
        if (!found)
            return NULL;
        answer = shape_new(&answer_shape);
        *answer = (Answer){found};
        lookup_cache_put(lookups, TOPIC_OFFERS, viewer, mark, answer);
    }
    GPtrArray *offers = shape_list_new();
    list_each (Offer, offer, answer->offers)
        g_ptr_array_add(offers, shape_ref(offer));
    return offers;
}
