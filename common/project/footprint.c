#include "common/project/footprint.h"

#include "common/base/path.h"
#include "common/compilers/file_kind.h"
#include "common/project/lock.h"
#include "common/project/survey.h"
#include "common/project/target.h"

#include <string.h>

/* clang-format off */
const Shape footprint_shape = SHAPE(Footprint, "a job's footprint",
    MEMBER(Footprint, uses, AS_DIGEST, REQUIRED),
    MEMBER(Footprint, source, AS_DIGEST, REQUIRED),
    MEMBER(Footprint, system, AS_DIGEST),
    MEMBER(Footprint, setup, AS_DIGEST, REQUIRED));
/* clang-format on */

typedef struct {
    GHashTable *all; /* borrows */
    GPtrArray *globs;
    GString *key;
} Uses;

static bool has(const Uses *uses, SourceUse kind, const char *path, size_t length)
{
    g_string_append_len(g_string_append_c(g_string_truncate(uses->key, 0), (char)kind), path, (gssize)length);
    return g_hash_table_contains(uses->all, uses->key->str);
}

static bool is_used(const Uses *uses, const char *path)
{
    bool used = has(uses, USE_PATH, path, strlen(path)) || has(uses, USE_ALL_BELOW, path, 0);
    for (const char *slash = path; !used && (slash = strchr(slash + 1, '/'));)
        used = has(uses, USE_ALL_BELOW, path, (size_t)(slash - path));
    list_each (const char, glob, uses->globs)
        used = used || path_matches(glob, path);
    return used;
}

static bool is_named(const Uses *uses, const char *path)
{
    size_t name = (size_t)(path_name(path) - path);
    return has(uses, USE_LISTING, path, name > 0 ? name - 1 : 0) ||
           (has(uses, USE_SELECTION, path, 0) && (target_language_of(path) || file_is_header(path)));
}

/* A checkout dates a file by the equal files before it, and by their extensions. `copies` holds those so far. */
static const char *note_copy(GHashTable *copies, const TreeEntry *entry)
{
    const char *earlier = g_hash_table_lookup(copies, entry->digest.hex);
    g_autofree char *both = earlier ? g_strconcat(earlier, path_extension(entry->path), NULL) : NULL;
    char *now = g_strdup(both ? digest_of(both, strlen(both)).hex : path_extension(entry->path));
    g_hash_table_insert(copies, (char *)entry->digest.hex, now);
    return now;
}

bool footprint_leaves_out(const TreeEntry *entry, const json_t *settings)
{
    return g_str_equal(entry->path, LOCK_NAME) && tree_entry_is_file(entry) && !json_flag(settings, "commit_info");
}

Digest footprint_of_source(GBytes *encoded, const GPtrArray *listing, const json_t *settings)
{
    g_autoptr(GHashTable) all = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) copies = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GPtrArray) globs = g_ptr_array_new();
    g_autoptr(GString) key = g_string_new(NULL);
    g_autoptr(GPtrArray) entries = text_split_at_nul(encoded);
    list_each (char, entry, entries) {
        g_hash_table_add(all, entry);
        if (*entry == USE_GLOB)
            g_ptr_array_add(globs, entry + 1);
    }

    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add_text(hasher, survey_recipe(listing, settings));
    list_each (const TreeEntry, entry, listing) {
        if (footprint_leaves_out(entry, settings))
            continue;
        bool is_file = tree_entry_is_file(entry), used = is_used(&(Uses){all, globs, key}, entry->path);
        const char *copy = is_file ? note_copy(copies, entry) : "";
        if (!used && !is_named(&(Uses){all, globs, key}, entry->path))
            continue;
        TreeKind kind = is_file && !used ? TREE_FILE : entry->kind;
        strv_each (text, WORDS(entry->path, (char[]){(char)('0' + kind), '\0'}, entry->target ? entry->target : "",
                               is_file && used ? entry->digest.hex : "", used ? copy : ""))
            hasher_add_text(hasher, text);
    }
    return hasher_finish(hasher);
}
