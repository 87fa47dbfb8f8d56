#include "common/observe/explain.h"

#include "common/base/path.h"
#include "common/project/toolchain.h"

#include <string.h>

#define MAX_REASONS 12

static const struct {
    const char *reason;
    const char *meaning;
} uncached[] = {
    {"clock", "it depends on the date or time, as __DATE__ and __TIME__ do; SOURCE_DATE_EPOCH can pin those"},
    {"cpu", "'native' makes it depend on the CPU"},
    {"failed", "it failed"},
    {"random", "it ran a program that can read the clock or draw random numbers"},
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

static void compare_arguments(json_t *reasons, const json_t *before, const json_t *after)
{
    size_t known = json_array_size(reasons);
    json_each (argument, before)
        if (!json_has_word(after, json_string_value(argument)))
            say(reasons, "the argument '%s' was dropped", json_string_value(argument));
    json_each (argument, after)
        if (!json_has_word(before, json_string_value(argument)))
            say(reasons, "the argument '%s' is new", json_string_value(argument));
    if (json_array_size(reasons) == known && !json_equal(before, after))
        say(reasons, "the arguments are in another order");
}

static void compare_commands(json_t *reasons, const json_t *before, const json_t *after)
{
    if (!json_equal(json_object_get(before, "directory"), json_object_get(after, "directory")))
        say(reasons, "it last ran in another folder, %s; ACCELFARM_ROOT shares results between checkouts",
            json_text_or(before, "directory", ""));
    compare_arguments(reasons, json_object_get(before, "argv"), json_object_get(after, "argv"));
    const json_t *sides[] = {json_object_get(before, "env"), json_object_get(after, "env")};
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++)
        json_each_member (name, sides[i])
            if (!json_equal(json_object_get(sides[0], name), json_object_get(sides[1], name)))
                say(reasons, "the variable %s was '%s' and is '%s'", name, json_text_or(sides[0], name, "(unset)"),
                    json_text_or(sides[1], name, "(unset)"));
    if (g_strcmp0(json_text(before, "stdin"), json_text(after, "stdin")) != 0)
        say(reasons, "stdin changed");
    if (json_flag(after, "exact") && !json_flag(before, "exact"))
        say(reasons, "an old output is a link, or has another mode or owner than a new file would");
    else if (json_int(before, "umask") != json_int(after, "umask") && json_flag(after, "exact"))
        say(reasons, "the umask changed");
    const json_t *links = json_object_get(after, "links");
    if (links && !json_equal(links, json_object_get(before, "links")))
        say(reasons, "some of its inputs are hard links of one file");
}

static char *entry_key(const Seen *seen)
{
    return g_strdup_printf("%s/%s%s", seen->folder, seen->name, seen->kind == SEEN_ON_PATH ? "/on PATH" : "");
}

static void describe_change(json_t *reasons, const char *directory, const char *root, const Seen *before,
                            const Seen *after)
{
    g_autofree char *path = seen_path(after);
    g_autofree char *local = observation_local_path(path, root);
    const char *relative = path_below(path, directory), *name = relative && *relative ? relative : local;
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

static void compare_observations(json_t *reasons, const Miss *miss, const json_t *command)
{
    const GArray *before = miss->earlier->seen, *after = miss->now->seen;
    g_autofree char *directory = json_to_bytes(json_object_get(command, "directory"));
    g_autoptr(GHashTable) earlier = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < before->len; i++)
        g_hash_table_insert(earlier, entry_key(&g_array_index(before, Seen, i)), &g_array_index(before, Seen, i));
    for (unsigned i = 0; i < after->len; i++) {
        const Seen *now = &g_array_index(after, Seen, i);
        g_autofree char *key = entry_key(now);
        const Seen *then = g_hash_table_lookup(earlier, key);
        if (then && (then->kind != now->kind || !g_str_equal(then->value, now->value)))
            describe_change(reasons, directory ? directory : "/", miss->root, then, now);
    }
}

static void compare_settings(json_t *reasons, const json_t *before, const json_t *after)
{
    const json_t *then = json_object_get(before, "toolchain"), *now = json_object_get(after, "toolchain");
    g_autofree char *old_name = toolchain_selector(then);
    g_autofree char *new_name = toolchain_selector(now);
    if (!g_str_equal(old_name, new_name))
        say(reasons, "the toolchain was %s and is %s", old_name, new_name);
    if (json_array_size(reasons) > 0)
        return;
    if (!json_equal(then, now))
        say(reasons, "other files of %s or of its worker's system changed", new_name);
    const json_t *terminal = json_object_get(before, "terminal");
    if (terminal != json_object_get(after, "terminal") && !json_equal(terminal, json_object_get(after, "terminal")))
        say(reasons, "its messages were written for %s",
            terminal ? "a terminal of another kind or width" : "a pipe, and not a terminal");
}

json_t *explain_miss(const Miss *miss)
{
    const Record *earlier = miss->earlier, *now = miss->now;
    json_t *reasons = json_array();
    if (miss->no_cache)
        say(reasons, "--no-cache was given");
    if (earlier) {
        g_autoptr(json_t) before = record_command(earlier), after = record_command(now);
        compare_commands(reasons, before, after);
        compare_observations(reasons, miss, after);
        compare_settings(reasons, earlier->result, now->result);
    }
    if (earlier && json_array_size(reasons) == 0 && miss->withdrawn)
        say(reasons, "the worker was probing its toolchain again, after a change to its files");
    const char *meaning = explain_uncached(json_text(now->result, "uncached"));
    if (meaning)
        say(reasons, "it is not kept, because %s", meaning);
    if (json_array_size(reasons) == 0)
        say(reasons, "%s",
            earlier ? "its earlier result is no longer whole on the farm" : "the farm had no earlier run of it");
    return reasons;
}
