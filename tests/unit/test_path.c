#include "common/base/path.h"
#include "common/base/text.h"

static void test_inside(void)
{
    strv_each (path, WORDS("a", "a/b", "...", "..a/.b", "-rf", "a b/$c"))
        g_assert_true(path_is_inside(path));
    strv_each (path, WORDS("", ".", "..", "/a", "a/", "a//b", "a/../b", "a/./b", "a/.."))
        g_assert_false(path_is_inside(path));
}

static void test_links(void)
{
    g_assert_true(path_link_is_inside("lib/libz.so", "libz.so.1"));
    g_assert_true(path_link_is_inside("lib/z", "../share/z"));
    g_assert_false(path_link_is_inside("lib/z", "../../z"));
    g_assert_false(path_link_is_inside("z", "/etc/passwd"));
    /* "here" could be a link to the root, whose parent is outside. */
    g_assert_false(path_link_is_inside("z", "here/../z"));
}

static void test_patterns(void)
{
    g_assert_true(path_matches("src/*.c", "src/a.c"));
    g_assert_false(path_matches("src/*.c", "src/deep/a.c"));
    g_assert_true(path_matches("src/**/*.c", "src/a.c"));
    g_assert_true(path_matches("src/**/*.c", "src/x/y/a.c"));
    g_assert_false(path_matches("**/*.c", ".hidden/a.c"));
    g_assert_false(path_matches("*.c", "._a.c"));
    g_assert_true(path_matches("src", "src/x/.a"));
    g_assert_false(path_matches("src", "src2/a"));
    g_assert_true(path_matches("a[1].c", "a[1].c"));
    g_assert_false(
        path_matches("**/**/**/**/**/**/**/**/x", "a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/path/inside", test_inside);
    g_test_add_func("/path/links", test_links);
    g_test_add_func("/path/patterns", test_patterns);
    return g_test_run();
}
