#include "server/store/shares.h"

#include "server/db/cache.h"

#include <string.h>

static const int weights[RANK_COUNT] = {[RANK_OTHER] = 1, [RANK_MAIN] = 2, [RANK_BUILDS] = 2};

char *shares_party(const char *namespace, const char *scope)
{
    return g_strdup_printf("%.*s/%s", (int)strcspn(namespace, "/"), namespace, scope);
}

Rank shares_rank(const char *party)
{
    const char *scope = strchr(party, '/') + 1;
    return g_str_equal(scope, BUILDS_SCOPE) ? RANK_BUILDS : g_str_equal(scope, MAIN_SCOPE) ? RANK_MAIN : RANK_OTHER;
}

/* The levels at which room is divided. */
typedef enum {
    BY_NAMESPACE,
    BY_RANK,
    BY_PARTY,
} Level;

static int compare_at(const Share *a, const Share *b, Level level)
{
    if (level == BY_RANK)
        return (int)shares_rank(a->party) - (int)shares_rank(b->party);
    return level == BY_PARTY ? strcmp(a->party, b->party) : strncmp(a->party, b->party, strcspn(a->party, "/") + 1);
}

static int compare_places(const void *a, const void *b)
{
    int order = 0;
    for (Level level = BY_NAMESPACE; level <= BY_PARTY && order == 0; level++)
        order = compare_at(a, b, level);
    return order;
}

/* Neighbouring shares that count as one at some level. */
typedef struct {
    Share *first;
    unsigned count;
    int64_t size;
    int weight;
} Group;

static int smallest_first(const void *a, const void *b)
{
    const Group *left = a, *right = b;
    int64_t gap = left->size * right->weight - right->size * left->weight;
    return (gap > 0) - (gap < 0);
}

static GArray *form_groups(Share *shares, unsigned count, Level level)
{
    GArray *groups = g_array_new(false, false, sizeof(Group));
    for (Share *share = shares; share < shares + count; share++) {
        if (share == shares || compare_at(share - 1, share, level) != 0)
            g_array_append_vals(groups,
                                &(Group){share, 0, 0, level == BY_RANK ? weights[shares_rank(share->party)] : 1}, 1);
        Group *group = &g_array_index(groups, Group, groups->len - 1);
        group->count++;
        group->size += share->size;
    }
    g_array_sort(groups, smallest_first);
    return groups;
}

static void divide(Share *shares, unsigned count, Level level, int64_t room)
{
    g_autoptr(GArray) groups = form_groups(shares, count, level);
    int64_t parts = 0;
    for (unsigned i = 0; i < groups->len; i++)
        parts += g_array_index(groups, Group, i).weight;
    for (unsigned i = 0; i < groups->len && parts > 0; i++) {
        const Group *group = &g_array_index(groups, Group, i);
        int64_t keep = MIN(group->size, room * group->weight / parts);
        room -= keep;
        parts -= group->weight;
        for (unsigned j = 0; level == BY_NAMESPACE && j < group->count; j++)
            group->first[j].crowded = keep < group->size;
        if (level == BY_PARTY)
            group->first->keep = keep;
        else if (keep < group->size)
            divide(group->first, group->count, level + 1, keep);
    }
}

static int first_to_give_way(const void *a, const void *b)
{
    const Share *left = a, *right = b;
    int order = compare_at(left, right, BY_RANK);
    int64_t gap = (right->size - right->keep) - (left->size - left->keep);
    return order ? order : (gap > 0) - (gap < 0);
}

GArray *shares_divide(const json_t *rows, int64_t room)
{
    GArray *shares = g_array_new(false, false, sizeof(Share));
    json_each (row, rows)
        g_array_append_vals(shares,
                            &(Share){row, json_text(row, "party"), json_int(row, "size"), json_int(row, "size")}, 1);
    g_array_sort(shares, compare_places);
    if (shares->len > 0)
        divide(&g_array_index(shares, Share, 0), shares->len, BY_NAMESPACE, MAX(room, 0));
    g_array_sort(shares, first_to_give_way);
    return shares;
}

json_t *shares_excess(const json_t *rows, int64_t room)
{
    g_autoptr(GArray) shares = shares_divide(rows, room);
    json_t *excess = json_object();
    array_each (const Share, share, shares)
        if (share->size > share->keep)
            json_object_set_new(excess, share->party, json_integer(share->size - share->keep));
    return excess;
}

json_t *shares_rows(const json_t *sizes)
{
    json_t *rows = json_array();
    json_each_member (party, sizes)
        json_array_append_new(rows, json_pack("{ss sI}", "party", party, "size", (json_int_t)json_int(sizes, party)));
    return rows;
}

void shares_add(json_t *sizes, const char *name, int64_t amount)
{
    int64_t sum = json_int(sizes, name) + amount;
    if (sum > 0)
        json_object_set_new(sizes, name, json_integer(sum));
    else
        json_object_del(sizes, name);
}
