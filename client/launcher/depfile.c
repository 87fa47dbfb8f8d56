#include "client/launcher/depfile.h"

#include "common/base/path.h"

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
static const char *adapt_rule(const char *at, const char *stamp, GString *out)
{
    g_autoptr(GString) word = g_string_new(NULL);
    size_t start = out->len;
    bool after_colon = false, has_prerequisites = false, target_is_the_farms = false;
    while (*at && *at != '\n') {
        size_t blank = g_str_has_prefix(at, "\\\n") ? 2 : strspn(at, " \t");
        const char *from = at;
        at = blank ? at + blank : read_word(at, word);
        bool is_the_farms = !blank && *word->str == '/' && access(word->str, F_OK) < 0;
        target_is_the_farms |= is_the_farms && !after_colon;
        has_prerequisites |= after_colon && !blank;
        after_colon |= !blank && g_str_equal(word->str, ":");
        if (!is_the_farms || !after_colon)
            g_string_append_len(out, from, at - from);
    }
    /* -MP writes a rule with nothing after the colon for each header. */
    if (target_is_the_farms && !has_prerequisites)
        g_string_truncate(out, start);
    if (has_prerequisites)
        append_escaped(g_string_append_c(out, ' '), stamp);
    g_string_append_c(out, '\n');
    return at + (*at == '\n');
}

GString *depfile_adapt(GBytes *text, const char *stamp)
{
    g_autofree char *rules =
        g_strndup(g_bytes_get_size(text) ? g_bytes_get_data(text, NULL) : "", g_bytes_get_size(text));
    GString *out = g_string_new(NULL);
    for (const char *at = rules; *at;)
        at = adapt_rule(at, stamp, out);
    if (!*rules)
        return out;
    /* What was dropped leaves empty lines. An empty rule lets make go on if the stamp is removed. */
    g_autoptr(GRegex) gaps = g_regex_new("( *\\\\\\n)( *\\\\\\n)+", G_REGEX_RAW, 0, NULL);
    g_autofree char *closed = g_regex_replace(gaps, out->str, -1, 0, "\\1", 0, NULL);
    append_escaped(g_string_append_c(g_string_assign(out, g_strchomp(closed)), '\n'), stamp);
    return g_string_append(out, ":\n");
}

/* gcc and clang count a line's width in ways of their own. The first `targets` words end with a colon. */
static void append_rule(GString *out, const Traits *traits, const GPtrArray *words, unsigned targets)
{
    size_t column = 0, width = (size_t)traits->depfile_width;
    list_each (const char, word, words) {
        bool is_target = word_index < targets, is_clang = traits->hashes_sources;
        size_t length = strlen(word), slack = !is_clang ? 0 : is_target ? 2 : 3;
        bool breaks = column > 0 && column + length + slack > width;
        g_string_append(out, breaks ? (is_clang ? " \\\n  " : " \\\n ") : column > 0 ? " " : "");
        column = (breaks ? (!is_clang ? 1 : is_target ? 2 : 3) : column + (column > 0)) + length;
        g_string_append(out, word);
        if (word_index + 1 == targets && ++column)
            g_string_append_c(out, ':');
    }
}

/* Such names are written as they are. */
static bool is_plain(const char *word)
{
    return !strpbrk(word, " \t\n#$\\:") && !g_str_has_prefix(word, "./");
}

static GPtrArray *targets_of(const Kin *kin)
{
    return text_list_of(kin->targets->len > 0 ? text_list_words(kin->targets) : WORDS(kin->output));
}

char *depfile_move(const char *text, const Traits *traits, const Kin *then, const Kin *now)
{
    g_autoptr(GPtrArray) old_targets = targets_of(then), new_targets = targets_of(now);
    bool has_same_targets = g_strv_equal(text_list_words(old_targets), text_list_words(new_targets));
    if (has_same_targets && g_strv_equal((Words)then->roots, (Words)now->roots))
        return g_strdup(text);
    const GPtrArray *lists[] = {has_same_targets ? NULL : old_targets, has_same_targets ? NULL : new_targets};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        list_each (const char, target, lists[i])
            if (!is_plain(target))
                return NULL;
    for (unsigned i = 0; now->roots[i]; i++)
        if (!is_plain(then->roots[i]) || !is_plain(now->roots[i]))
            return NULL;

    g_autoptr(GPtrArray) before = text_list_new(), after = text_list_new();
    g_autoptr(GString) word = g_string_new(NULL), again = g_string_new(NULL), moved = g_string_new(NULL);
    unsigned targets = 0;
    const char *at = text;
    while (*at && *at != '\n') {
        const char *from = at;
        size_t blank = g_str_has_prefix(at, "\\\n") ? 2 : strspn(at, " \t");
        at = blank ? at + blank : read_word(at, word);
        g_autofree char *spelled = g_strndup(from, (size_t)(at - from));
        bool is_colon = !targets && g_str_equal(spelled, ":"), is_target = !targets && !is_colon && !blank;
        if (is_target && !has_same_targets &&
            (before->len >= old_targets->len || !g_str_equal(spelled, old_targets->pdata[before->len])))
            return NULL;
        char *now_spelled = !is_target         ? kin_replace_roots(spelled, (Words)then->roots, (Words)now->roots)
                            : has_same_targets ? g_strdup(spelled)
                                               : g_strdup(new_targets->pdata[before->len]);
        g_string_append(moved, now_spelled);
        targets = is_colon ? before->len : targets;
        text_list_extend(before, WORDS(blank || is_colon ? NULL : spelled));
        text_list_extend(after, WORDS(blank || is_colon ? NULL : now_spelled));
        g_free(now_spelled);
    }
    /* Where breaking the old rule's lines anew gives it back, the compiler would break the new one's so too. */
    append_rule(again, traits, before, targets);
    if (traits->depfile_width && (again->len != (size_t)(at - text) || !g_str_has_prefix(text, again->str)))
        return NULL;
    if (traits->depfile_width)
        append_rule(g_string_truncate(moved, 0), traits, after, targets);
    g_autofree char *rest = kin_replace_roots(at, (Words)then->roots, (Words)now->roots);
    return g_strconcat(moved->str, rest, NULL);
}
