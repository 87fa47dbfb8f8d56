#include "common/project/manifest.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/compilers/traits.h"
#include "common/project/target.h"

#include <string.h>

#define IDENTIFIER "[A-Za-z_][A-Za-z0-9_]*"

typedef struct Key Key;

/* Gives the value in normal form, or NULL. `where` is its place in the manifest, such as "targets.cuda.arch". */
typedef json_t *(*Reader)(json_t *value, const Key *key, const char *where, GError **error);

struct Key {
    const char *name;
    Reader read;
    Reader read_item;                /* for a list, or an object whose keys the user chooses */
    const Key *names;                /* how the keys of such an object are read */
    const char *pattern, *complaint; /* what a text must match, and what is said of one that does not */

    Words choices;
    const Key *members;
};

static G_GNUC_PRINTF(3, 4) json_t *mistake(GError **error, const char *where, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    return fail_null(error, FARM_ERROR_INVALID, "%s%s%s", where, *where ? ": " : "", what);
}

static json_t *unknown(GError **error, const char *where, const char *kind, const char *word, Words valid)
{
    g_autofree char *hint = text_suggest(word, valid);
    return mistake(error, where, "unknown %s '%s'; %s", kind, word, hint);
}

static char *below(const char *where, const char *name)
{
    return g_strconcat(where, *where ? "." : "", name, NULL);
}

static json_t *read_text(json_t *value, const Key *key, const char *where, GError **error)
{
    if (!json_is_string(value))
        return mistake(error, where, "must be text, in double quotes");
    if (key->choices && !g_strv_contains(key->choices, json_string_value(value)))
        return unknown(error, where, "value", json_string_value(value), key->choices);
    if (key->pattern && !g_regex_match_simple(key->pattern, json_string_value(value), 0, 0))
        return mistake(error, where, "'%s' %s", json_string_value(value), key->complaint);
    return json_incref(value);
}

static json_t *read_flag(json_t *value, const Key *key G_GNUC_UNUSED, const char *where, GError **error)
{
    return json_is_boolean(value) ? json_incref(value) : mistake(error, where, "must be true or false");
}

static json_t *read_name(json_t *value, const Key *key, const char *where, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (json_is_string(value) && !text_check_name("used here", json_string_value(value), &cause))
        return mistake(error, where, "%s", cause->message);
    return read_text(value, key, where, error);
}

/* A name, in which a colon may start an option. */
static json_t *read_arch(json_t *value, const Key *key, const char *where, GError **error)
{
    g_autofree char *name = json_is_string(value) ? g_strdelimit(g_strdup(json_string_value(value)), ":", '+') : NULL;
    return text_check_name("", name, NULL) ? json_incref(value) : read_name(value, key, where, error);
}

static json_t *read_choice(json_t *value, const Key *key, const char *where, GError **error)
{
    g_autoptr(GPtrArray) choices = target_choices(NULL, key->name);
    return read_text(value, &(Key){.choices = text_list_words(choices)}, where, error);
}

static json_t *read_seconds(json_t *value, const Key *key G_GNUC_UNUSED, const char *where, GError **error)
{
    if (json_integer_value(value) < 1 || json_integer_value(value) > MAX_JOB_SECONDS)
        return mistake(error, where, "must be a whole number of seconds from 1 to %d", MAX_JOB_SECONDS);
    return json_incref(value);
}

static json_t *read_size(json_t *value, const Key *key G_GNUC_UNUSED, const char *where, GError **error)
{
    int64_t bytes;
    if (!json_is_string(value) || !text_parse_size(json_string_value(value), &bytes, NULL) || bytes < 16 * MIB)
        return mistake(error, where, "must be a size of at least 16M, such as \"8G\"");
    return json_incref(value);
}

static json_t *read_path(json_t *value, const Key *key, const char *where, GError **error)
{
    if (!json_is_string(value))
        return read_text(value, key, where, error);
    const char *text = json_string_value(value);
    g_auto(GStrv) names = g_strsplit_set(text, "/\\", -1);
    g_autoptr(GString) path = g_string_new(NULL);
    bool outside = *text == '/' || *text == '\\';
    strv_each (name, names) {
        outside |= g_str_equal(name, "..");
        if (*name && !g_str_equal(name, "."))
            g_string_append(g_string_append(path, path->len ? "/" : ""), name);
    }
    bool has_drive = g_ascii_isalpha(*path->str) && path->str[1] == ':';
    if (outside || has_drive || (path->len && !path_is_inside(path->str)))
        return mistake(error, where, "'%s' lies outside the project; write a path below its folder, without '..'",
                       text);
    return json_string(path->len ? path->str : ".");
}

/* An absolute folder is one in the sandbox, such as a library's headers under /usr/include. */
static json_t *read_include(json_t *value, const Key *key, const char *where, GError **error)
{
    return json_is_string(value) && *json_string_value(value) == '/' ? json_incref(value)
                                                                     : read_path(value, key, where, error);
}

static json_t *read_list(json_t *value, const Key *key, const char *where, GError **error)
{
    g_autoptr(json_t) items = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
    g_autoptr(json_t) list = json_array();
    json_each (item, items) {
        g_autofree char *place =
            json_array_size(items) > 1 ? g_strdup_printf("%s[%zu]", where, item_index) : g_strdup(where);
        if (json_array_append_new(list, key->read_item(item, key, place, error)) < 0)
            return NULL;
    }
    return g_steal_pointer(&list);
}

static json_t *read_object(json_t *value, const Key *key, const char *where, GError **error)
{
    if (!json_is_object(value))
        return mistake(error, where, "must be an object, in { and }");
    g_autoptr(GPtrArray) names = text_list_new();
    for (const Key *member = key->members; member->name; member++)
        g_ptr_array_add(names, g_strdup(member->name));

    g_autoptr(json_t) object = json_object();
    json_each_member (name, value) {
        unsigned index;
        if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, &index))
            return unknown(error, where, "key", name, text_list_words(names));
        const Key *member = &key->members[index];
        g_autofree char *place = below(where, name);
        if (json_object_set_new(object, name, member->read(json_object_get(value, name), member, place, error)) < 0)
            return NULL;
    }
    return g_steal_pointer(&object);
}

static json_t *read_map(json_t *value, const Key *key, const char *where, GError **error)
{
    if (!json_is_object(value))
        return mistake(error, where, "must be an object, in { and }");
    g_autoptr(json_t) map = json_object();
    json_each_member (name, value) {
        g_autofree char *place = below(where, name);
        g_autoptr(json_t) given = json_string(name);
        g_autoptr(json_t) normal = key->names->read(given, key->names, where, error);
        if (!normal || json_object_set_new(map, json_string_value(normal),
                                           key->read_item(json_object_get(value, name), key, place, error)) < 0)
            return NULL;
    }
    return g_steal_pointer(&map);
}

static json_t *read_flags(json_t *value, const Key *key, const char *where, GError **error)
{
    if (!json_is_object(value)) {
        json_t *list = read_list(value, key, where, error);
        return list ? json_pack("{so}", "all", list) : NULL;
    }
    g_autoptr(GPtrArray) languages = target_choices(NULL, key->name);
    g_autofree Key *members = g_new0(Key, languages->len + 1);
    list_each (const char, language, languages)
        members[language_index] = (Key){language, read_list, read_text};
    json_t *flags = read_object(value, &(Key){.members = members}, where, error);
    strv_each (alias, WORDS("c++", "cpp")) {
        if (json_object_get(flags, alias) && !json_object_get(flags, "cxx"))
            json_object_set_new(flags, "cxx", json_array());
        json_array_extend(json_object_get(flags, "cxx"), json_object_get(flags, alias));
        json_object_del(flags, alias);
    }
    return flags;
}

static json_t *read_submodules(json_t *value, const Key *key, const char *where, GError **error)
{
    if (json_is_string(value) || json_is_array(value))
        return read_list(value, key, where, error);
    return json_is_boolean(value) ? json_incref(value)
                                  : mistake(error, where, "must be true, false or a list of paths");
}

static json_t *read_dependency(json_t *value, const Key *key, const char *where, GError **error)
{
    g_autoptr(json_t) entry = read_object(value, key, where, error);
    bool is_file = json_object_get(entry, "url") || json_object_get(entry, "sha256");
    Words needed = is_file ? WORDS("url", "sha256") : WORDS("git", "ref");
    if (entry && (!json_object_get(entry, needed[0]) || !json_object_get(entry, needed[1])))
        return mistake(error, where, "needs both '%s' and '%s'", needed[0], needed[1]);
    if (json_object_get(entry, "subdir") && !json_object_get(entry, "path"))
        return mistake(error, where, "'subdir' says what to put at 'path', and needs that too");
    strv_each (name, WORDS("git", "ref", "submodules"))
        if (is_file && json_object_get(entry, name))
            return mistake(error, where, "'%s' is for a repository, and does not go with 'url'", name);
    return g_steal_pointer(&entry);
}

static const Key variable_name = {.read = read_text, .pattern = "^" IDENTIFIER "\\z", "is no variable's name"};
static const Key file_keys[] = {{"arch", read_list, read_arch}, {"flags", read_flags, read_text}, {0}};
static const Key embed_keys[] = {
    {"minify", .read = read_flag},
    {"namespace", read_text, .pattern = "^(" IDENTIFIER "(::" IDENTIFIER ")*)?\\z", "is no C++ namespace"},
    {0}};
static const Key dependency_keys[] = {
    {"git", .read = read_text},
    {"ref", .read = read_text},
    {"submodules", read_submodules, read_path},
    {"url", .read = read_text},
    {"sha256", read_text, .pattern = "^[0-9a-f]{64}\\z", "is not the 64 lower-case digits that sha256sum prints"},
    {"path", .read = read_path},
    {"subdir", .read = read_path},
    {0}};

static const Key setting_keys[] = {
    {"name", .read = read_name},
    {"target", .read = read_choice},
    {"recipe", read_text, .choices = WORDS("sources", "cmake", "meson", "autotools", "make", "script")},
    {"sources", read_list, read_path},
    {"exclude", read_list, read_path},
    {"include", read_list, read_include},
    {"defines", read_list, read_text, .pattern = "^" IDENTIFIER "([=(]|\\z)", "must be NAME or NAME=VALUE, without -D"},
    {"flags", read_flags, read_text},
    {"link", read_list, read_text},
    {"features", read_list, read_choice},
    {"files", read_map, read_object, &(const Key){.read = read_path}, .members = file_keys},
    {"produce", read_list, read_choice},
    {"arch", read_list, read_arch},
    {"toolchain", .read = read_name},
    {"build_type", read_text, .choices = WORDS("release", "debug")},
    {"embed", read_object, .members = embed_keys},
    {"subdir", .read = read_path},
    {"build_dir", .read = read_path},
    {"options", read_list, read_text},
    {"goals", read_list, read_text},
    {"prepare", read_list, read_text},
    {"steps", read_list, read_text},
    {"outputs", read_list, read_path},
    {"reports", read_list, read_path},
    {"host_tools", read_list, read_path},
    {"test", read_list, read_text},
    {"deps", read_list, read_dependency, .members = dependency_keys},
    {"submodules", read_submodules, read_path},
    {"commit_info", .read = read_flag},
    {"env", read_map, read_text, &variable_name},
    {"timeout", .read = read_seconds},
    {"memory", .read = read_size},
    {0},
};

static json_t *read_targets(json_t *value, const Key *key, const char *where, GError **error)
{
    g_autoptr(json_t) targets = read_map(value, key, where, error);
    json_each_member (name, targets) {
        if (!target_find(name) && !json_text(json_object_get(targets, name), "target")) {
            g_autoptr(GPtrArray) names = target_names();
            g_autofree char *hint = text_suggest(name, text_list_words(names));
            return mistake(error, where, "unknown target '%s'; %s (an entry of another name needs a \"target\" key)",
                           name, hint);
        }
    }
    return g_steal_pointer(&targets);
}

json_t *manifest_read(const json_t *manifest, GError **error)
{
    Key keys[G_N_ELEMENTS(setting_keys) + 2] = {
        {"$schema", .read = read_text},
        {"targets", read_targets, read_object, &(const Key){.read = read_name}, .members = setting_keys}};
    memcpy(keys + 2, setting_keys, sizeof setting_keys);
    return read_object((json_t *)manifest, &(Key){.members = keys}, "", error);
}

static bool check_fit(const json_t *settings, const TargetFacts *target, const char *key, GError **error)
{
    g_autoptr(GPtrArray) valid = target_choices(target, key);
    g_autofree char *list = text_join(", ", text_list_words(valid));
    json_each (item, json_object_get(settings, key))
        if (!text_is_among(json_string_value(item), text_list_words(valid)))
            return mistake(error, key, "%s has no '%s'; it takes %s", target->name, json_string_value(item), list);
    return true;
}

static bool check_archs(const json_t *settings, const TargetFacts *target, GError **error)
{
    g_autoptr(GPtrArray) archs = manifest_archs(settings);
    if (g_strv_contains(text_list_words(archs), "native"))
        return mistake(error, "arch", "'native' would mean the worker's hardware, not yours; name an architecture");
    if (!target->many_archs && json_array_size(json_object_get(settings, "arch")) > 1)
        return mistake(error, "arch", "a job for %s takes one architecture; give each its own entry under 'targets'",
                       target->name);
    return true;
}

static bool check_no_native(const json_t *value, const char *where, GError **error)
{
    const char *text = json_string_value(value);
    if (text && traits_mentions_native(text))
        return mistake(error, where,
                       "'native' in '%s' would mean the worker's hardware, not yours; name an architecture", text);
    json_each (item, value)
        if (!check_no_native(item, where, error))
            return false;
    json_each_member (name, value)
        if (!check_no_native(json_object_get(value, name), *where ? where : name, error))
            return false;
    return true;
}

static bool check_settings(const json_t *settings, GError **error)
{
    const TargetFacts *target = target_find(json_text(settings, "target"));
    if (g_strcmp0(json_text(settings, "recipe"), "script") == 0 && !json_array_size(json_object_get(settings, "steps")))
        return mistake(error, "steps", "the script recipe needs at least one");
    return check_fit(settings, target, "produce", error) && check_fit(settings, target, "features", error) &&
           check_archs(settings, target, error) && check_no_native(settings, "", error);
}

json_t *manifest_settings(const json_t *manifest, const char *name, GError **error)
{
    json_t *targets = json_object_get(manifest, "targets"), *entry = json_object_get(targets, name);
    if (!entry && !target_find(name)) {
        g_autoptr(GPtrArray) names = target_names();
        json_each_member (other, targets)
            text_list_add_once(names, other);
        return unknown(error, "", "target", name, text_list_words(names));
    }
    g_autoptr(json_t) settings = json_deep_copy(manifest);
    json_object_del(settings, "targets");
    json_object_del(settings, "$schema");
    json_object_set_new(settings, "target", json_string(name));
    json_object_update(settings, entry);
    if (check_settings(settings, error))
        return g_steal_pointer(&settings);
    if (entry)
        g_prefix_error(error, "targets.%s.", name);
    return NULL;
}

static void add_base_archs(GPtrArray *list, const json_t *settings, const json_t *entry)
{
    json_each (arch, json_object_get(entry, "arch")) {
        g_autofree char *base = target_base_arch(json_text(settings, "target"), json_string_value(arch));
        text_list_add_once(list, base);
    }
}

GPtrArray *manifest_archs(const json_t *settings)
{
    GPtrArray *archs = text_list_new();
    add_base_archs(archs, settings, settings);
    const json_t *files = json_object_get(settings, "files");
    json_each_member (pattern, files)
        add_base_archs(archs, settings, json_object_get(files, pattern));
    return archs;
}

bool manifest_has_feature(const json_t *settings, const char *feature)
{
    return json_has_word(json_object_get(settings, "features"), feature);
}
