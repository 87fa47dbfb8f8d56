#include "common/observe/explain.h"

#include "common/base/path.h"

#include <string.h>

#define MAX_REASONS 12

static const struct {
    const char *reason;
    const char *meaning;
} uncached[] = {
    {"clock", "it depends on the date or time, as __DATE__ and __TIME__ do; SOURCE_DATE_EPOCH can pin those"},
    {"changing", "a file that it used changed while it ran"},
    {"cpu", "'native' makes it depend on the CPU"},
    {"failed", "it failed"},
    {"random", "it asks for random bytes, or ran a program that can read the clock or draw them"},
    {"unobserved", "it used files in a way that could not be followed"},
};

const char *explain_uncached(const char *reason)
{
    for (size_t i = 0; i < G_N_ELEMENTS(uncached); i++)
        if (g_strcmp0(uncached[i].reason, reason) == 0)
            return uncached[i].meaning;
    return NULL;
}

static G_GNUC_PRINTF(2, 3) void say(json_t *reasons, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *line = text_printable(text);
    if (json_array_size(reasons) <= MAX_REASONS && !json_has_word(reasons, line))
        json_array_append_new(reasons,
                              json_sprintf("%.300s", json_array_size(reasons) < MAX_REASONS ? line : "and more"));
}

static void compare_arguments(json_t *reasons, Words before, Words after)
{
    size_t known = json_array_size(reasons);
    strv_each (argument, before)
        if (!g_strv_contains(after, argument))
            say(reasons, "the argument '%s' was dropped", argument);
    strv_each (argument, after)
        if (!g_strv_contains(before, argument))
            say(reasons, "the argument '%s' is new", argument);
    if (json_array_size(reasons) == known && !g_strv_equal(before, after))
        say(reasons, "the arguments are in another order");
}

static const char *variable_of(const UnitCommand *command, const char *name)
{
    const char *value = command->env ? g_hash_table_lookup(command->env, name) : NULL;
    return value ? value : "(unset)";
}

static void compare_commands(json_t *reasons, const UnitCommand *before, const UnitCommand *after)
{
    if (!g_str_equal(before->directory, after->directory))
        say(reasons, "it last ran in another folder, %s", before->directory);
    compare_arguments(reasons, (Words)before->argv, (Words)after->argv);
    GHashTable *sides[] = {before->env, after->env};
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
        g_autoptr(GPtrArray) names = sides[i] ? text_sorted_keys(sides[i]) : NULL;
        list_each (const char, name, names)
            if (!g_str_equal(variable_of(before, name), variable_of(after, name)))
                say(reasons, "the variable %s was '%s' and is '%s'", name, variable_of(before, name),
                    variable_of(after, name));
    }
    if (!digest_equal(&before->input, &after->input))
        say(reasons, "stdin changed");
    if (after->exact && !before->exact)
        say(reasons, "an old output is a link, or has another mode or owner than a new file would");
    else if (after->exact && before->new_mode != after->new_mode)
        say(reasons, "the umask changed");
    if (after->links && !before->links)
        say(reasons, "some of its inputs are hard links of one file");
}

static char *entry_key(const Seen *seen)
{
    return g_strdup_printf("%s/%s%s", seen->folder, seen->name, seen->kind == SEEN_ON_PATH ? "/on PATH" : "");
}

static void describe_change(json_t *reasons, const char *directory, const Seen *before, const Seen *after)
{
    g_autofree char *path = seen_path(after);
    const char *relative = path_below(path, directory), *name = relative && *relative ? relative : path;
    const char *whose = after->toolchain ? "the toolchain's " : "";
    if (seen_is_absent(before->kind) != seen_is_absent(after->kind))
        say(reasons, "%s%s %s", whose, name, seen_is_absent(after->kind) ? "is gone" : "is new");
    else if (after->kind == SEEN_LISTED)
        say(reasons, "%sfolder %s holds other names", *whose ? whose : "the ", name);
    else if (after->kind == SEEN_LINK)
        say(reasons, "%slink %s now leads to %s", *whose ? whose : "the ", name, after->value);
    else if (!seen_is_absent(after->kind) && seen_is_probed(before->kind) == seen_is_probed(after->kind))
        say(reasons, "%s%s %s", whose, name,
            before->kind == after->kind && strncmp(before->value, after->value, strcspn(after->value, "@") + 1) == 0
                ? "has another time"
                : "changed");
}

static void compare_observations(json_t *reasons, const Miss *miss, const char *directory)
{
    const GArray *before = miss->earlier->seen, *after = miss->now->seen;
    g_autoptr(GHashTable) earlier = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    array_each (const Seen, then, before)
        g_hash_table_insert(earlier, entry_key(then), (Seen *)then);
    array_each (const Seen, now, after) {
        g_autofree char *key = entry_key(now);
        const Seen *then = g_hash_table_lookup(earlier, key);
        if (then && (then->kind != now->kind || !g_str_equal(then->value, now->value)))
            describe_change(reasons, directory, then, now);
    }
}

static char *name_of(const UnitToolchain *toolchain)
{
    return g_strdup_printf("%s/%s@%s", toolchain->target, toolchain->name, toolchain->version);
}

static void compare_settings(json_t *reasons, const UnitResult *before, const UnitResult *after)
{
    const UnitToolchain *then = before->toolchain, *now = after->toolchain;
    g_autofree char *old_name = name_of(then);
    g_autofree char *new_name = name_of(now);
    map_each (name, value, before->variables)
        if (!after->variables || g_strcmp0(value, g_hash_table_lookup(after->variables, name)) != 0)
            say(reasons, "the variable %s changed, which one of its programs may read", (char *)name);
    map_each (name, value, after->variables)
        if (!before->variables || !g_hash_table_contains(before->variables, name))
            say(reasons, "the variable %s is new, and one of its programs may read it", (char *)name);
    if (unit_is_callers_compiler(before) || unit_is_callers_compiler(after))
        now = then;
    else if (!g_str_equal(old_name, new_name))
        say(reasons, "the toolchain was %s and is %s", old_name, new_name);
    if (json_array_size(reasons) > 0)
        return;
    if (!g_str_equal(then->identity, now->identity) || g_strcmp0(then->stamp, now->stamp) != 0)
        say(reasons, "other files of %s or of its worker's system changed", new_name);
    if (!terminal_equal(before->terminal, after->terminal))
        say(reasons, "its messages were written for %s",
            before->terminal ? "a terminal of another kind or width" : "a pipe, and not a terminal");
}

json_t *explain_miss(const Miss *miss)
{
    const Record *earlier = miss->earlier, *now = miss->now;
    json_t *reasons = json_array();
    if (miss->no_cache)
        say(reasons, "--no-cache was given");
    g_autoptr(UnitCommand) before = earlier ? record_command(earlier) : NULL, after = record_command(now);
    if (before && after) {
        compare_commands(reasons, before, after);
        compare_observations(reasons, miss, after->directory);
        compare_settings(reasons, earlier->result, now->result);
    }
    if (earlier && json_array_size(reasons) == 0 && miss->withdrawn)
        say(reasons, "the worker was probing its toolchain again, after a change to its files");
    const char *meaning = explain_uncached(now->result->uncached);
    if (meaning)
        say(reasons, "it is not kept, because %s", meaning);
    if (json_array_size(reasons) == 0)
        say(reasons, earlier ? "%s no longer has its earlier result whole" : "%s had no earlier run of it",
            g_str_equal(now->result->toolchain->name, UNIT_LOCAL) ? "this machine" : "the farm");
    return reasons;
}
