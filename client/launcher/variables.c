#include "client/launcher/variables.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/compilers/source_text.h"

#include <string.h>

#define LEAST_PREFIX 4

/* PATH's part is observed, and TMPDIR is the run's own. */
static GPtrArray *list_candidates(const Invocation *invocation)
{
    g_auto(GStrv) all = g_listenv();
    GPtrArray *names = text_list_new();
    strv_each (name, all)
        if (*name && !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")] &&
            !g_hash_table_contains(invocation->variables, name) && !g_str_has_prefix(name, "ACCELFARM_") &&
            !text_is_among(name, WORDS("PATH", "PWD", "TMPDIR", "_")))
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, text_compare);
    return names;
}

/* A program may run a script that it only reads, so all texts but sources and headers count too. */
static GPtrArray *list_files(const UnitResult *result, const GArray *seen, Hasher *contents)
{
    GPtrArray *paths = text_list_new();
    array_each (const Seen, entry, seen) {
        bool counts = seen_is_read(entry->kind) && (!entry->toolchain || unit_is_callers_compiler(result));
        g_autofree char *path = counts ? seen_path(entry) : NULL;
        if (!path ||
            (!text_is_among(path, (Words)result->programs) &&
             (file_is_input(path) || strstr(path, "/include/") || (entry->toolchain && seen_is_program(entry->kind)))))
            continue;
        hasher_add_text(contents, entry->value);
        g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return paths;
}

/* A short name counts only after '$'. A linker stores a string as the end of a longer one, if it has one. */
static bool holds_name(const char *text, size_t size, const char *name)
{
    size_t length = strlen(name), first = strcspn(name, "_");
    g_autofree char *plain = g_strconcat("$", name, NULL), *braced = g_strconcat("${", name, NULL);
    if (length < 3)
        return source_text_has_word(text, size, plain + 1) &&
               (memmem(text, size, plain, length + 1) || memmem(text, size, braced, length + 2));
    g_autofree char *prefix = g_strndup(name, first), *open = g_strndup(name, first + 1);
    bool is_binary = source_text_is_binary(text, size);
    return (is_binary ? memmem(text, size, name, length + 1) != NULL : source_text_has_word(text, size, name)) ||
           (first >= LEAST_PREFIX && first < length &&
            (source_text_has_word(text, size, open) || (!is_binary && source_text_has_word(text, size, prefix))));
}

static GBytes *search(const GPtrArray *paths, const GPtrArray *names)
{
    g_autoptr(GPtrArray) found = text_list_of(WORDS(""));
    list_each (const char, path, paths) {
        g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
        size_t size = file ? g_mapped_file_get_length(file) : 0;
        list_each (const char, name, size ? names : NULL)
            if (!text_is_among(name, text_list_words(found)) &&
                holds_name(g_mapped_file_get_contents(file), size, name))
                text_list_add_once(found, name);
    }
    char *text = text_join(" ", text_list_words(found));
    return g_bytes_new_take(text, strlen(text) + 1);
}

/* Programs are large, so the answer is kept for as long as they and the variables' names stay the same. */
static GStrv find_mentioned(const Launch *launch, const UnitResult *result, const GArray *seen)
{
    g_autoptr(Hasher) hasher = hasher_new();
    g_autoptr(GPtrArray) names = list_candidates(launch->invocation), paths = list_files(result, seen, hasher);
    list_each (const char, name, names)
        hasher_add_text(hasher, name);
    Digest key = hasher_finish(hasher), answer;
    g_autoptr(GBytes) text = local_cache_recall(launch->cache, &key, &answer)
                                 ? store_read(local_cache_store(launch->cache), &answer, MIB, NULL)
                                 : NULL;
    if (!text && local_cache_put(launch->cache, text = search(paths, names), &answer))
        local_cache_keep(launch->cache, &key, &answer);
    return g_strsplit(g_bytes_get_data(text, NULL), " ", -1);
}

static void add_set(GHashTable *variables, Words names)
{
    strv_each (name, names)
        if (*name && g_getenv(name))
            g_hash_table_insert(variables, g_strdup(name), g_strdup(g_getenv(name)));
}

/* The home folder of the run, if it looked at settings or caches there. */
static bool used_home(const GArray *seen)
{
    g_autofree char *settings = path_join(g_get_home_dir(), ".config"), *caches = path_join(g_get_home_dir(), ".cache");
    array_each (const Seen, entry, seen)
        if (path_below(entry->folder, settings) || path_below(entry->folder, caches) ||
            (*entry->name == '.' && seen_is_absent(entry->kind) && g_str_equal(entry->folder, g_get_home_dir())))
            return true;
    return false;
}

static GHashTable *list_set(const Launch *launch, const UnitResult *result, const GArray *seen)
{
    GHashTable *variables = shape_map_new();
    g_auto(GStrv) mentioned = result->programs ? find_mentioned(launch, result, seen) : NULL;
    add_set(variables, (Words)mentioned);
    if (!unit_is_callers_compiler(result) || !g_str_equal(result->toolchain->name, UNIT_LOCAL))
        return variables;
    add_set(variables, WORDS("LD_PRELOAD", "LD_AUDIT"));
    if (result->programs)
        add_set(variables, WORDS("BASH_ENV", "ENV", "SHELLOPTS", "CDPATH"));
    if (*result->streams[0].hex || *result->streams[1].hex)
        add_set(variables, WORDS("LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES"));
    return variables;
}

GHashTable *variables_read_by(const Launch *launch, const UnitResult *result, const GArray *seen)
{
    g_autoptr(GHashTable) variables = list_set(launch, result, seen);
    add_set(variables, WORDS(used_home(seen) ? "HOME" : NULL));
    return g_hash_table_size(variables) > 0 ? g_steal_pointer(&variables) : NULL;
}

char *variables_find_difference(const Launch *launch, const Record *record)
{
    GHashTable *had = record->result->variables;
    map_each (name, value, had)
        if (g_strcmp0(g_getenv(name), value) != 0)
            return g_strdup(name);
    g_autoptr(GHashTable) now = list_set(launch, record->result, record->seen);
    map_each (name, value, now)
        if (!had || !g_hash_table_contains(had, name))
            return g_strdup(name);
    return NULL;
}
