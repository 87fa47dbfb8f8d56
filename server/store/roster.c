#include "server/store/roster.h"

#include "server/db/blobs.h"
#include "server/db/settings.h"

/* A card this new is one that a daemon is still renewing. */
#define IN_USE (3 * ROSTER_RENEWAL_SECONDS * G_TIME_SPAN_SECOND)

/* A card has "tags", and a "serial" that rises with each renewal. A membership is the database's own copy of it, with
 * its "id", the "identity" of the database that joined, and the "tag" for new objects. */
struct Roster {
    json_t *cards;      /* of the others, by id */
    json_t *membership; /* JSON null where the database has never joined */
    bool is_member;     /* false for that, and for a restored database that has not joined anew */
    char *identity;
};

void roster_free(Roster *roster)
{
    json_decref(roster->cards);
    json_decref(roster->membership);
    g_free(roster->identity);
    g_free(roster);
}

static json_t *read_membership(Db *db, GError **error)
{
    g_autofree char *text = settings_get(db, SETTING_MEMBERSHIP, error);
    return !text ? NULL : *text ? json_parse(text, strlen(text), "the farm's membership", error) : json_null();
}

static bool write_membership(Db *db, const json_t *membership, GError **error)
{
    g_autofree char *text = json_canonical(membership);
    return settings_set(db, SETTING_MEMBERSHIP, text, error);
}

/* A card is written after its membership, so it must be read before. Takes over `cards`. */
static Roster *roster_with(Db *db, json_t *cards, GError **error)
{
    g_autoptr(Roster) roster = g_new0(Roster, 1);
    roster->cards = cards;
    roster->identity = cards ? db_identity(db, error) : NULL;
    roster->membership = roster->identity ? read_membership(db, error) : NULL;
    const char *id = json_text_or(roster->membership, "id", "");
    roster->is_member = *id && g_strcmp0(json_text(roster->membership, "identity"), roster->identity) == 0 &&
                        json_int(json_object_get(cards, id), "serial") <= json_int(roster->membership, "serial");
    if (roster->is_member)
        json_object_del(cards, id);
    return roster->membership ? g_steal_pointer(&roster) : NULL;
}

Roster *roster_read(Db *db, Bucket *bucket, GError **error)
{
    return roster_with(db, bucket_read_cards(bucket, error), error);
}

static bool is_shared(const Roster *roster, const char *tag)
{
    json_each_member (id, roster->cards)
        if (json_has_word(json_object_get(json_object_get(roster->cards, id), "tags"), tag))
            return true;
    return false;
}

bool roster_may_delete(const Roster *roster, const char *object)
{
    g_autofree char *tag = bucket_tag_of(object);
    return roster->is_member && !is_shared(roster, tag);
}

/* One without a tag may belong to a farm that is too old to have a card. */
bool roster_may_delete_stray(const Roster *roster, const char *object)
{
    g_autofree char *tag = bucket_tag_of(object);
    return *tag && json_has_word(json_object_get(roster->membership, "tags"), tag) && roster_may_delete(roster, object);
}

GPtrArray *roster_describe_others(Db *db, Bucket *bucket, GError **error)
{
    g_autoptr(Roster) roster = roster_read(db, bucket, error);
    if (!roster)
        return NULL;
    GPtrArray *sentences = text_list_new();
    json_each_member (id, roster->cards) {
        g_autofree char *when = text_time(json_int(json_object_get(roster->cards, id), "written_at"));
        g_ptr_array_add(sentences, g_strdup_printf("the database %s used this bucket last at %s, and no object that it "
                                                   "may need is deleted; once it is gone for good, run 'accelfarmd "
                                                   "retire %s' with this farm's options",
                                                   id, when, id));
    }
    return sentences;
}

static void add_tag(json_t *membership, const char *tag)
{
    json_t *tags = json_object_get(membership, "tags");
    if (!json_has_word(tags, tag))
        json_array_append_new(tags, json_string(tag));
}

static json_t *next_membership(const Roster *roster)
{
    json_t *next =
        json_is_object(roster->membership) ? json_deep_copy(roster->membership) : json_pack("{s[s]}", "tags", "");
    if (!roster->is_member) {
        g_autofree char *id = text_random_hex(8);
        json_object_update_new(next, json_pack("{ss ss}", "id", id, "identity", roster->identity));
    }
    /* With a tag of its own again, no more of its objects are held for the other's sake than there are now. */
    if (!roster->is_member || is_shared(roster, json_text(next, "tag"))) {
        g_autofree char *tag = text_random_hex(BUCKET_TAG_LENGTH / 2);
        json_object_set_new(next, "tag", json_string(tag));
        add_tag(next, tag);
    }
    json_object_set_new(next, "serial", json_integer(json_int(next, "serial") + 1));
    return next;
}

/* Gives the new membership. `inherited` are more tags for it, or NULL. */
static json_t *advance(Db *db, json_t *cards, const json_t *inherited, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin_durable(db, error);
    g_autoptr(Roster) roster = transaction ? roster_with(db, json_copy(cards), error) : NULL;
    if (!roster)
        return NULL;
    g_autoptr(json_t) next = next_membership(roster);
    json_each (tag, inherited)
        if (json_is_string(tag))
            add_tag(next, json_string_value(tag));
    return write_membership(db, next, error) && db_commit(transaction, error) ? g_steal_pointer(&next) : NULL;
}

static bool renew(Db *db, Bucket *bucket, json_t *cards, const json_t *inherited, GError **error)
{
    g_autoptr(json_t) membership = advance(db, cards, inherited, error);
    if (!membership)
        return false;
    bucket_set_tag(bucket, json_text(membership, "tag"));
    g_autoptr(json_t) card = json_pack("{sO sO}", "tags", json_object_get(membership, "tags"), "serial",
                                       json_object_get(membership, "serial"));
    return bucket_write_card(bucket, json_text(membership, "id"), card, error);
}

bool roster_renew(Db *db, Bucket *bucket, GError **error)
{
    g_autoptr(json_t) cards = bucket_read_cards(bucket, error);
    return cards && renew(db, bucket, cards, NULL, error);
}

bool roster_carry_over(Db *from, Db *to, GError **error)
{
    g_autofree char *old = db_identity(from, error);
    g_autofree char *identity = old ? db_identity(to, error) : NULL;
    g_autoptr(Transaction) transaction = identity ? db_begin_durable(to, error) : NULL;
    g_autoptr(json_t) membership = transaction ? read_membership(to, error) : NULL;
    if (!membership || g_strcmp0(json_text(membership, "identity"), old) != 0)
        return membership;
    json_object_set_new(membership, "identity", json_string(identity));
    return write_membership(to, membership, error) && db_commit(transaction, error);
}

bool roster_check_bucket(Db *db, Bucket *bucket, GError **error)
{
    g_autoptr(json_t) membership = read_membership(db, error);
    g_autoptr(json_t) total = membership ? blobs_footprint(db, error) : NULL;
    bool used;
    if (json_is_null(membership) || json_int(total, "bytes") == 0)
        return total;
    return bucket_is_used(bucket, &used, error) &&
           (used || fail(error, FARM_ERROR_INVALID,
                         "%s is empty, but this farm has blobs there; see that AWS_ENDPOINT_URL names the right "
                         "service, or if they are lost for good, run 'accelfarmd retire %s' with the same options",
                         bucket_url(bucket), json_text(membership, "id")));
}

bool roster_retire(Db *db, Bucket *bucket, const char *member, GError **error)
{
    g_autoptr(Roster) roster = roster_read(db, bucket, error);
    if (!roster)
        return false;
    g_autoptr(json_t) card = json_incref(json_object_get(roster->cards, member));
    bool used;
    if (!card && g_strcmp0(json_text(roster->membership, "id"), member) == 0)
        return bucket_is_used(bucket, &used, error) &&
               (!used || fail(error, FARM_ERROR_INVALID, "%s is this very database", member)) &&
               settings_drop(db, SETTING_MEMBERSHIP, NULL, error);
    if (!card)
        return fail(error, FARM_ERROR_INVALID, "no database '%s' uses %s; 'accelfarmd check' lists those that do",
                    member, bucket_url(bucket));
    if (json_int(card, "written_at") > g_get_real_time() - IN_USE)
        return fail(error, FARM_ERROR_CONFLICT,
                    "a daemon served the database %s within the last %d s; stop it, wait that long, and ask again",
                    member, (int)(IN_USE / G_TIME_SPAN_SECOND));
    g_autoptr(json_t) cards = bucket_read_cards(bucket, error);
    return cards && renew(db, bucket, cards, json_object_get(card, "tags"), error) &&
           bucket_write_card(bucket, member, NULL, error) && blobs_reconsider_spared(db, error);
}
