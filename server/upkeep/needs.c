#include "server/upkeep/needs.h"

#include "server/db/actions.h"
#include "server/db/upkeep.h"
#include "server/storage.h"

struct Needs {
    const Farm *farm;
    GHashTable *inputs; /* for each action, a set */
};

static void free_set(void *set)
{
    g_hash_table_unref(set);
}

static GHashTable *new_set(GDestroyNotify free_value)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_value);
}

Needs *needs_new(const Farm *farm)
{
    Needs *needs = g_new(Needs, 1);
    *needs = (Needs){farm, new_set(free_set)};
    return needs;
}

void needs_free(Needs *needs)
{
    g_hash_table_unref(needs->inputs);
    g_free(needs);
}

typedef struct {
    const Farm *farm;
    const json_t *action;
} Reader;

static bool fetch_level(GPtrArray *digests, void *context, GError **error)
{
    const Reader *reader = context;
    return storage_fetch(reader->farm, json_text(reader->action, "namespace"), (Words)digests->pdata, digests->len,
                         error);
}

static void add_digest(GHashTable *set, const char *hex)
{
    if (hex)
        g_hash_table_add(set, g_strdup(hex));
}

static GHashTable *inputs_of(const Farm *farm, const json_t *action, GError **error)
{
    const json_t *request = json_object_get(action, "request");
    Digest root;
    g_autoptr(GError) cause = NULL;
    g_autoptr(GPtrArray) listing = digest_parse(json_text(request, "tree"), &root)
                                       ? tree_list(farm->store, &root, fetch_level, &(Reader){farm, action}, &cause)
                                       : NULL;
    if (error_is(cause, FARM_ERROR_UNREACHABLE)) {
        fail_with(error, &cause);
        return NULL;
    }
    GHashTable *set = new_set(NULL);
    for (unsigned i = 0; listing && i < listing->len; i++)
        add_digest(set, ((const TreeEntry *)listing->pdata[i])->digest.hex);
    add_digest(set, json_text(request, "tree"));
    add_digest(set, json_text(request, "history"));
    add_digest(set, json_text(json_object_get(request, "command"), "stdin"));
    json_each (dependency, json_object_get(request, "deps"))
        add_digest(set, json_text(dependency, "history"));
    json_each (input, json_object_get(request, "inputs"))
        add_digest(set, json_string_value(json_array_get(input, 2)));
    return set;
}

GHashTable *needs_gather(Needs *needs, GError **error)
{
    Db *db = needs->farm->db;
    g_autoptr(json_t) open = upkeep_open_actions(db, error);
    g_autoptr(GHashTable) earlier = needs->inputs;
    g_autoptr(GHashTable) all = g_hash_table_new(g_str_hash, g_str_equal);
    needs->inputs = new_set(free_set);
    json_each (action, open) {
        void *id = NULL, *set = NULL, *hex;
        if (!g_hash_table_steal_extended(earlier, json_text(action, "id"), &id, &set)) {
            g_autoptr(json_t) whole = actions_get_body(db, json_text(action, "id"), error);
            set = whole ? inputs_of(needs->farm, whole, error) : NULL;
            if (!set)
                return NULL;
            id = g_strdup(json_text(action, "id"));
        }
        g_hash_table_insert(needs->inputs, id, set);
        GHashTableIter iterator;
        for (g_hash_table_iter_init(&iterator, set); g_hash_table_iter_next(&iterator, &hex, NULL);)
            g_hash_table_add(all, hex);
    }
    return open ? g_steal_pointer(&all) : NULL;
}
