#include "client/launcher/depfile.h"

#include <string.h>
#include <unistd.h>

bool depfile_is(const CommandLine *line, const GPtrArray *names, const char *path)
{
    Meaning named = 0;
    list_each (const Name, name, names)
        if (path ? g_str_equal(name->physical, path) : g_str_equal(name->spelled, "/dev/stdout"))
            named |= name->means | MEANS_PATH;
    bool prints = !path && !(line->means & MEANS_OUTPUT) && line->means & (MEANS_LISTS_ONLY | MEANS_PREPROCESS);
    if (line->traits->edits_in_place || named & MEANS_OUTPUT || prints)
        return !line->traits->edits_in_place && line->means & MEANS_LISTS_ONLY;
    /* Where no flag names the list, the compiler names it after its output or its source. */
    return named ? named & MEANS_DEPFILE : path && line->means & MEANS_LISTS_TOO && g_str_has_suffix(path, ".d");
}

static void append_escaped(GString *out, const char *path)
{
    for (const char *c = path; *c; c++)
        g_string_append_c(g_string_append(out, *c == ' ' || *c == '#' ? "\\" : *c == '$' ? "$" : ""), *c);
}

/* Reads one word as make does, into `word` without its escapes. A colon that ends a rule's targets is a word itself. */
static const char *read_word(const char *at, GString *word)
{
    g_string_truncate(word, 0);
    for (; *at && !strchr(" \t\n", *at) && !g_str_has_prefix(at, "\\\n"); at++) {
        bool ends_targets = *at == ':' && strchr(" \t\n", at[1]);
        if (ends_targets && word->len > 0)
            break;
        at += (*at == '\\' && (at[1] == ' ' || at[1] == '#')) || (*at == '$' && at[1] == '$');
        g_string_append_c(word, *at);
    }
    return at;
}

/* Appends the rule that starts at `at`, and returns where the next one does. */
static const char *adapt_rule(const Invocation *invocation, const char *at, const char *stamp, GString *out)
{
    g_autoptr(GString) word = g_string_new(NULL);
    size_t start = out->len;
    bool after_colon = false, has_prerequisites = false, target_is_the_farms = false;
    while (*at && *at != '\n') {
        size_t blank = g_str_has_prefix(at, "\\\n") ? 2 : strspn(at, " \t");
        const char *from = at;
        at = blank ? at + blank : read_word(at, word);
        g_autofree char *local = blank || *word->str != '/' ? NULL : invocation_to_local(invocation, word->str);
        bool is_the_farms = stamp && local && access(local, F_OK) < 0;
        target_is_the_farms |= is_the_farms && !after_colon;
        has_prerequisites |= after_colon && !blank;
        after_colon |= !blank && g_str_equal(word->str, ":");
        if (is_the_farms && after_colon)
            continue;
        if (local && !g_str_equal(local, word->str))
            append_escaped(out, local);
        else
            g_string_append_len(out, from, at - from);
    }
    /* -MP writes a rule with nothing after the colon for each header. */
    if (target_is_the_farms && !has_prerequisites)
        g_string_truncate(out, start);
    if (stamp && has_prerequisites)
        append_escaped(g_string_append_c(out, ' '), stamp);
    g_string_append_c(out, '\n');
    return at + (*at == '\n');
}

GString *depfile_adapt(const Invocation *invocation, GBytes *text, const char *stamp)
{
    g_autofree char *rules =
        g_strndup(g_bytes_get_size(text) ? g_bytes_get_data(text, NULL) : "", g_bytes_get_size(text));
    GString *out = g_string_new(NULL);
    for (const char *at = rules; *at;)
        at = adapt_rule(invocation, at, stamp, out);
    if (!stamp || !*rules)
        return out;
    /* What was dropped leaves empty lines. An empty rule lets make go on if the stamp is removed. */
    g_autoptr(GRegex) gaps = g_regex_new("( *\\\\\\n)( *\\\\\\n)+", G_REGEX_RAW, 0, NULL);
    g_autofree char *closed = g_regex_replace(gaps, out->str, -1, 0, "\\1", 0, NULL);
    append_escaped(g_string_append_c(g_string_assign(out, g_strchomp(closed)), '\n'), stamp);
    return g_string_append(out, ":\n");
}
