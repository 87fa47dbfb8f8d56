#include "common/compilers/macros.h"

#include "common/content/digest.h"

#include <string.h>

GPtrArray *macros_split(const Traits *traits, Words argv, GPtrArray *macros)
{
    GPtrArray *others = text_list_new();
    for (Words at = argv; *at; at++) {
        const char *word = *at, *value;
        const Flag *flag = at == argv ? NULL : traits_find_flag(traits, word, false, &value);
        bool takes_next = flag && flag->form != VALUE_NONE && !value && at[1];
        if (flag && (value || takes_next) && (g_str_has_prefix(word, "-D") || g_str_has_prefix(word, "-U")))
            g_ptr_array_add(macros, g_strconcat(word, takes_next ? at[1] : NULL, NULL));
        else
            text_list_extend(others, WORDS(word, takes_next ? at[1] : NULL));
        at += takes_next;
    }
    return others;
}

char *macros_name(const char *macro)
{
    return g_strndup(macro + 2, strspn(macro + 2, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"));
}

char *macros_token(const char *macro)
{
    return g_strndup(digest_of(macro, strlen(macro)).hex, MACROS_TOKEN_LENGTH);
}

/* Nothing in such a value can begin or end a comment or a literal, or continue the line. */
#define PLAIN_DEFINITION                                                                                               \
    "\\A[ \\t]*#[ \\t]*define[ \\t]+(\\w+)(?:[ \\t](?:[\\w .,+()-]|\"(?:[\\w .,:+()@=~-]|/)*\")*)?\\r?\\z"

static char *defined_by(const GRegex *pattern, const char *line)
{
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(pattern, line, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

bool macros_compare_headers(const char *one, const char *other, GPtrArray *names, GString *rest)
{
    g_autoptr(GRegex) pattern = g_regex_new(PLAIN_DEFINITION, G_REGEX_RAW, 0, NULL);
    g_auto(GStrv) left = g_strsplit(one, "\n", -1), right = g_strsplit(other, "\n", -1);
    /* In a raw string, or after a continued line, it would be no directive. */
    if (g_strv_length(left) != g_strv_length(right) ||
        g_regex_match_simple("\\b(?:u8|[uUL])?R\"|\\?\\?/", one, G_REGEX_RAW, 0))
        return false;
    for (size_t i = 0; left[i]; i++) {
        if (g_str_equal(left[i], right[i])) {
            g_string_append_c(g_string_append(rest, left[i]), '\n');
            continue;
        }
        g_autofree char *name = defined_by(pattern, left[i]), *its = defined_by(pattern, right[i]);
        if (!name || g_strcmp0(name, its) != 0 || (i > 0 && strchr(left[i - 1], '\\')))
            return false;
        text_list_add_once(names, name);
    }
    return true;
}
