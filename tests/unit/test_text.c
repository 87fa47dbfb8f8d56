#include "common/base/json.h"

static void test_sizes_and_durations(void)
{
    int64_t value;
    g_assert_true(text_parse_size("1.5 GiB", &value, NULL));
    g_assert_cmpint(value, ==, 1610612736);
    g_assert_true(text_parse_duration("30d", &value, NULL));
    g_assert_cmpint(value, ==, 2592000);
    strv_each (text, WORDS("", "G", "-1G", "0", "1e3", "0x10", "1,5G", "8 gallons", "99999999T"))
        g_assert_false(text_parse_size(text, &value, NULL));
}

static void test_suggestions(void)
{
    Words valid = WORDS("sources", "include", "x86-avx512");
    const char *cases[][2] = {{"soucres", "did you mean 'sources'?"},
                              {"Includes", "did you mean 'include'?"},
                              {"avx512", "did you mean 'x86-avx512'?"},
                              {"banana", "use one of: sources, include, x86-avx512"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *hint = text_suggest(cases[i][0], valid);
        g_assert_cmpstr(hint, ==, cases[i][1]);
    }
}

static void test_any_bytes_survive_json(void)
{
    strv_each (bytes, WORDS("plain", "caf\xc3\xa9", "caf\xe9", "\xee\xbf\xa9", "\xff\xc3", "\xed\xa0\x80")) {
        g_autoptr(json_t) list = json_from_words(WORDS(bytes));
        g_autofree char *text = json_canonical(list);
        g_autoptr(json_t) parsed = json_parse(text, strlen(text), "text", NULL);
        g_autofree char *back = json_to_bytes(json_array_get(parsed, 0));
        g_assert_cmpstr(back, ==, bytes);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/text/sizes-and-durations", test_sizes_and_durations);
    g_test_add_func("/text/suggestions", test_suggestions);
    g_test_add_func("/json/any-bytes-survive", test_any_bytes_survive_json);
    return g_test_run();
}
