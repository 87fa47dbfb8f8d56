#include "workers/unit/pass_messages.h"

#include "common/base/text.h"

/* A part that starts with '+' is a pass's. `expected` is what is left, unless that is in doubt. */
static void check(Words parts, MessageOrder order, const char *expected)
{
    g_autoptr(GString) stream = g_string_new(NULL);
    unsigned count = 0;
    strv_each (part, parts) {
        g_autoptr(GString) text = g_string_new(part + (*part == '+'));
        if (*part == '+')
            pass_messages_mark(text);
        count += *part == '+';
        g_string_append(stream, text->str);
    }
    g_assert_cmpint(pass_messages_unmark(stream, count), ==, order);
    if (expected)
        g_assert_cmpstr(stream->str, ==, expected);
}

static void test_in_order(void)
{
    check(WORDS("+", "+"), MESSAGES_NONE, "");
    check(WORDS("+a\n", "+", "+a\n"), MESSAGES_OF_PASSES, "a\na\n");
    check(WORDS("+a\n", "+", "host\n"), MESSAGES_AND_LATER, "a\nhost\n");
}

static void test_in_doubt(void)
{
    check(WORDS("+a\n", "+b\n"), MESSAGES_IN_DOUBT, NULL);
    check(WORDS("+a\n", "+a\na\n"), MESSAGES_IN_DOUBT, NULL);
    check(WORDS("preprocessor\n", "+"), MESSAGES_IN_DOUBT, NULL);
    check(WORDS("+", "preprocessor\n", "+"), MESSAGES_IN_DOUBT, NULL);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pass-messages/in-order", test_in_order);
    g_test_add_func("/pass-messages/in-doubt", test_in_doubt);
    return g_test_run();
}
