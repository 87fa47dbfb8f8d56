#include "workers/targets/embed.h"

#include <string.h>

#define BREAK ")==\"\"\\n\"\nR\"==("

static char *embedded(const char *text, bool minify, const char *namespace, GError **error)
{
    g_autoptr(GBytes) contents = g_bytes_new_static(text, strlen(text));
    return embed_source("src/k.cl", contents, minify, namespace, error);
}

static void test_symbols(void)
{
    const char *const cases[][2] = {
        {"src/gpu/intel/top.cl", "gpu_intel_top_kernel"},
        {"src/gpu/intel/eltwise/relu.cl", "eltwise_relu_kernel"},
        {"src/x/src/gpu/intel/include/types.h", "include_types_header"},
        {"mysrc/a-b.cl", "mysrc_a_b_kernel"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *symbol = embed_symbol(cases[i][0]);
        g_assert_cmpstr(symbol, ==, cases[i][1]);
    }
}

static void test_plain(void)
{
    g_autofree char *file = embedded("  a // b\r\n\r\n", false, "x::y", NULL);
    g_assert_cmpstr(file, ==,
                    "namespace x {\nnamespace y {\nconst char *k_kernel = R\"==(  a // b" BREAK BREAK ")==\";\n}\n}");
}

static void test_minified(void)
{
    const char *const cases[][2] = {
        {"// a\n\n   b;   // c\n \nd\n", BREAK "b; " BREAK "d" BREAK},
        {"#define A(x) \\\n    (x)\n", "#define A(x) \\" BREAK "(x)" BREAK},
        {"#define A\\\n  (1)\n", "#define A\\" BREAK " (1)" BREAK},
        {"// a \\\nstill a comment\nb", BREAK "b"},
        {"'\"'  \"  //\"\n", "'\"' \"  //\"" BREAK},
        {"/* a // b */ c\n", "/* a // b */ c" BREAK},
        {"/* don't // b\n*/  c\n", "/* don't " BREAK "*/ c" BREAK},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *file = embedded(cases[i][0], true, "", NULL);
        g_autofree char *expected = g_strdup_printf("const char *k_kernel = R\"==(%s)==\";", cases[i][1]);
        g_assert_cmpstr(file, ==, expected);
    }
}

static void test_long_text(void)
{
    g_autofree char *spaces = g_strnfill(65536, ' ');
    g_autofree char *shortened = embedded(spaces, false, "", NULL);
    g_assert_cmpstr(shortened, ==, "const char *k_kernel = R\"==( )==\";");
    g_autofree char *letters = g_strnfill(65536, 'a');
    g_autofree char *longest = embedded(letters + 1, false, "", NULL);
    g_assert_nonnull(longest);
    g_autoptr(GError) error = NULL;
    g_assert_null(embedded(letters, false, "", &error));
    g_assert_nonnull(strstr(error->message, "src/k.cl"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/embed/symbols", test_symbols);
    g_test_add_func("/embed/plain", test_plain);
    g_test_add_func("/embed/minified", test_minified);
    g_test_add_func("/embed/long-text", test_long_text);
    return g_test_run();
}
