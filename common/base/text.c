#include "common/base/text.h"

#include <sodium.h>
#include <string.h>

#define MAX_NAME_LENGTH 64

/* Edits needed to turn one word into the other, with a swap of neighbours counted as one. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, MAX_NAME_LENGTH), columns = strnlen(b, MAX_NAME_LENGTH);
    size_t cost[MAX_NAME_LENGTH + 1][MAX_NAME_LENGTH + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t differs = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *text_nearest(const char *word, Words valid)
{
    const char *nearest = NULL;
    size_t least = strlen(word) / 3 + 2;
    strv_each (candidate, valid) {
        size_t distance = edit_distance(word, candidate);
        if (strlen(word) > 2 && (strstr(candidate, word) || g_str_has_prefix(word, candidate)))
            distance = MIN(distance, 2);
        if (distance < least) {
            least = distance;
            nearest = candidate;
        }
    }
    return nearest;
}

char *text_suggest(const char *word, Words valid)
{
    const char *nearest = text_nearest(word, valid);
    if (nearest)
        return g_strdup_printf("did you mean '%s'?", nearest);
    g_autofree char *list = text_join(", ", valid);
    return g_strconcat("use one of: ", list, NULL);
}

char *text_join(const char *separator, Words words)
{
    return g_strjoinv(separator, (char **)words);
}

void text_append_word(GString *line, const char *word)
{
    if (line->len > 0 && !g_ascii_isspace(line->str[line->len - 1]))
        g_string_append_c(line, ' ');
    bool plain = *word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=/.,:@%")];
    g_autofree char *quoted = plain ? NULL : g_shell_quote(word);
    g_string_append(line, plain ? word : quoted);
}

typedef struct {
    Words spellings;
    double factor;
} Unit;

static bool parse_quantity(const char *text, const Unit *units, int64_t *value)
{
    size_t digits = strspn(text, G_CSET_DIGITS ".");
    char *end;
    double number = g_ascii_strtod(text, &end);
    if (digits == 0 || end != text + digits)
        return false;
    g_autofree char *suffix = g_strstrip(g_ascii_strdown(end, -1));
    for (const Unit *unit = units; unit->spellings; unit++) {
        double scaled = number * unit->factor;
        if (g_strv_contains(unit->spellings, suffix) && scaled >= 1 && scaled < 0x1p62) {
            *value = (int64_t)scaled;
            return true;
        }
    }
    return false;
}

bool text_parse_size(const char *text, int64_t *bytes, GError **error)
{
    const Unit units[] = {{WORDS("", "b"), 1},
                          {WORDS("k", "kb", "ki", "kib"), 0x1p10},
                          {WORDS("m", "mb", "mi", "mib"), 0x1p20},
                          {WORDS("g", "gb", "gi", "gib"), 0x1p30},
                          {WORDS("t", "tb", "ti", "tib"), 0x1p40},
                          {0}};
    return parse_quantity(text, units, bytes) ||
           fail(error, FARM_ERROR_INVALID, "'%s' is not a size; write one such as 512M or 8G", text);
}

bool text_parse_duration(const char *text, int64_t *seconds, GError **error)
{
    const Unit units[] = {{WORDS("", "s"), 1},
                          {WORDS("m"), 60},
                          {WORDS("h"), 3600},
                          {WORDS("d"), 86400},
                          {WORDS("w"), 604800},
                          {WORDS("y"), 31536000},
                          {0}};
    return (parse_quantity(text, units, seconds) && *seconds <= INT64_C(100) * 31536000) ||
           fail(error, FARM_ERROR_INVALID, "'%s' is not a duration; write one such as 90s, 12h or 30d", text);
}

bool text_check_name(const char *what, const char *name, GError **error)
{
    size_t length = name ? strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._+@-") : 0;
    if (length > 0 && length <= MAX_NAME_LENGTH && !name[length] && (g_ascii_isalnum(*name) || *name == '_'))
        return true;
    return fail(error, FARM_ERROR_INVALID,
                "'%.80s' cannot be %s; use up to %d letters, digits and '._+@-', starting with a letter or digit",
                name ? name : "", what, MAX_NAME_LENGTH);
}

bool text_version_matches(const char *version, const char *prefix)
{
    return g_str_has_prefix(version, prefix) && !g_ascii_isalnum(version[strlen(prefix)]);
}

char *text_time(int64_t microseconds)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(microseconds / G_USEC_PER_SEC);
    return time ? g_date_time_format(time, "%Y-%m-%dT%H:%M:%SZ") : g_strdup("an impossible time");
}

char *text_printable(const char *text)
{
    char *valid = g_utf8_make_valid(text, -1);
    for (char *c = valid; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = ' ';
    return valid;
}

/* g_convert() would load a module of the system's libc, which a static or a portable program cannot use. */
static char *from_utf16(const uint8_t *bytes, size_t count, bool is_little)
{
    g_autofree gunichar2 *units = g_new(gunichar2, count + 1);
    for (size_t i = 0; i < count; i++) {
        units[i] = (gunichar2)(bytes[2 * i + is_little] << 8 | bytes[2 * i + !is_little]);
        if (units[i] == 0)
            return NULL;
    }
    return g_utf16_to_utf8(units, (long)count, NULL, NULL, NULL);
}

char *text_decode(GBytes *file)
{
    size_t size;
    const char *data = g_bytes_get_data(file, &size);
    if (size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0))
        return size % 2 ? NULL : from_utf16((const uint8_t *)data + 2, size / 2 - 1, *data == '\xff');
    size_t mark = size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return size && memchr(data, 0, size) ? NULL : g_strndup(size ? data + mark : "", size - mark);
}

char *text_hex(const uint8_t *bytes, size_t size)
{
    return sodium_bin2hex(g_malloc(2 * size + 1), 2 * size + 1, bytes, size);
}

bool text_unhex(const char *hex, uint8_t *bytes, size_t size)
{
    return hex && strlen(hex) == 2 * size && sodium_hex2bin(bytes, size, hex, 2 * size, NULL, NULL, NULL) == 0;
}

char *text_random_hex(size_t bytes)
{
    g_autofree uint8_t *random = g_malloc(bytes);
    randombytes_buf(random, bytes);
    return text_hex(random, bytes);
}

int text_compare(const void *a, const void *b)
{
    return strcmp(*(Words)a, *(Words)b);
}

GPtrArray *text_sorted(Words words, size_t count)
{
    GPtrArray *sorted = g_ptr_array_new_null_terminated((unsigned)count + 1, NULL, true);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(sorted, (char *)words[i]);
    g_ptr_array_sort(sorted, text_compare);
    return sorted;
}

GPtrArray *text_sorted_keys(GHashTable *table)
{
    unsigned count;
    g_autofree Words keys = (Words)g_hash_table_get_keys_as_array(table, &count);
    return text_sorted(keys, count);
}

GPtrArray *text_list_new(void)
{
    return g_ptr_array_new_null_terminated(1, g_free, true);
}

GPtrArray *text_list_of(Words words)
{
    GPtrArray *list = text_list_new();
    text_list_extend(list, words);
    return list;
}

Words text_list_words(const GPtrArray *list)
{
    return (Words)list->pdata;
}

void text_list_extend(GPtrArray *list, Words words)
{
    strv_each (word, words)
        g_ptr_array_add(list, g_strdup(word));
}

void text_list_add_once(GPtrArray *list, const char *word)
{
    if (!g_strv_contains(text_list_words(list), word))
        g_ptr_array_add(list, g_strdup(word));
}

void text_list_add_printf(GPtrArray *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_ptr_array_add(list, g_strdup_vprintf(format, args));
    va_end(args);
}

void text_append_words(GString *line, Words words)
{
    strv_each (word, words)
        text_append_word(line, word);
}

bool text_is_among(const char *word, Words words)
{
    return words && g_strv_contains(words, word);
}

GPtrArray *text_split_at_nul(GBytes *bytes)
{
    GPtrArray *strings = g_ptr_array_new_null_terminated(0, NULL, true);
    size_t size = 0;
    const char *data = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    for (const char *end; size > 0 && (end = memchr(data, '\0', size));
         size -= (size_t)(end + 1 - data), data = end + 1)
        g_ptr_array_add(strings, (char *)data);
    return strings;
}
