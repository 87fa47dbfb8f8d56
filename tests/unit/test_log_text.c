#include "client/build/log_text.h"

static void check(const char *line, bool colour, const char *folder, const char *expected)
{
    g_autoptr(GString) text = log_text_clean(line, strlen(line), colour, folder);
    g_assert_cmpstr(text->str, ==, expected);
}

static void test_only_colours_pass(void)
{
    const char *line = "\033[01;31mred\033[m\033[K \033]0;title\a\033]8;;u\033\\\033[2J\033c\r\xc2\x9b"
                       "end\033";
    check(line, true, NULL, "\033[01;31mred\033[m end");
    check(line, false, NULL, "red end");
}

static void test_paths_become_local(void)
{
    check("/accelfarm/src/a b.c:3: error", false, ".", "a b.c:3: error");
    check("from /accelfarm/src/a.h:1", false, "../lib/", "from ../lib/a.h:1");
    check("-I/accelfarm/src -c", false, ".", "-I. -c");
}

static void test_progress(void)
{
    g_assert_true(log_text_is_progress("[3/10] a.c"));
    g_assert_true(log_text_is_progress("[ 30%] Building"));
    g_assert_false(log_text_is_progress("[2024] note"));
    g_assert_false(log_text_is_progress("["));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/log-text/only-colours-pass", test_only_colours_pass);
    g_test_add_func("/log-text/paths-become-local", test_paths_become_local);
    g_test_add_func("/log-text/progress", test_progress);
    return g_test_run();
}
