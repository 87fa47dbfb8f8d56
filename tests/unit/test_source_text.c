#include "common/compilers/source_text.h"

#include <string.h>

static bool is_same(const char *one, const char *other)
{
    g_autoptr(GBytes) first = g_bytes_new_static(one, strlen(one)), second = g_bytes_new_static(other, strlen(other));
    return source_text_is_same_code(first, second);
}

static void test_comments_that_cannot_matter(void)
{
    const char *const pairs[][2] = {
        {"// a\nint x;\n", "// longer, or 注释\nint x;\n"},
        {"int x;", "int x;// a\n"},
        {"int x;\n", "int x; // a\n\n/* b\n * c */\n"},
        {"/* a\n * b */\nint x;\n", "/* c\n * longer */\nint x;\n"},
        {"int x = 1'000'000; // it's\r\n", "int x = 1'000'000; // b\r\n"},
        {"#define A \\\n    1 /* a */\n", "#define A \\\n    1\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        g_assert_true(is_same(pairs[i][0], pairs[i][1]));
}

static void test_changes_that_can(void)
{
    const char *const pairs[][2] = {
        {"int x = __LINE__;\n", "// a\nint x = __LINE__;\n"},
        {"/* a */ int x;\n", "/* ab */ int x;\n"},
        {"auto s = \"// a\";\n", "auto s = \"// b\";\n"},
        {"auto s = R\"(\n// a\n)\";\n", "auto s = R\"(\n// b\n)\";\n"},
        {"auto c = u8'\\n'; auto s = R\"(\n// a\n)\";\n", "auto c = u8'\\n'; auto s = R\"(\n// b\n)\";\n"},
        {"#define A 1 /* a */\n/* */ + 2\n", "#define A 1 /* a   \n   */ + 2\n"},
        {"// a\nint x;\n", "// a \\\nint x;\n"},
        {"// a\n// b\nint x;\n", "// a \\\n// b\nint x;\n"},
        {"/* a */\nint x;\n", "/* /* */\nint x;\n"},
        {"int x;\n", "int x;\n/* open\n"},
        {"// a\nint x;\n", "// \xe2\x80\xae\nint x;\n"},
        {"#include <a//b>\n", "#include <a//c>\n"},
        {"int x;\n", "int x;"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        g_assert_false(is_same(pairs[i][0], pairs[i][1]));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/source-text/comments-that-cannot-matter", test_comments_that_cannot_matter);
    g_test_add_func("/source-text/changes-that-can", test_changes_that_can);
    return g_test_run();
}
