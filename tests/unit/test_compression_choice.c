#include "common/base/bounds.h"
#include "common/net/compression_choice.h"

#include <glib.h>

/* Sends 1,000 MiB that compress to a third, at 400 MiB/s, over a link of so many MiB/s. One in the middle takes `hitch`
 * longer. Gives how many went plain. */
static int sent_plain(int64_t link, int64_t hitch)
{
    CompressionChoice choice = {16 * MIB};
    int plain = 0;
    int64_t now = 0;
    for (int i = 0; i < 1000; i++) {
        int64_t encoding = choice.plain ? 100 : G_USEC_PER_SEC / 400,
                sending = G_USEC_PER_SEC / link / (choice.plain ? 1 : 3) + (i == 500 ? hitch : 0);
        plain += choice.plain;
        compression_choice_note(&choice, MIB, now, encoding, now + encoding);
        now += MAX(encoding, sending);
    }
    return plain;
}

static void test_compression_stays_where_it_pays(void)
{
    g_assert_cmpint(sent_plain(10, 0), ==, 0);
    g_assert_cmpint(sent_plain(110, 0), ==, 64);
    g_assert_cmpint(sent_plain(2000, 0), ==, 1000 - 16);
}

static void test_one_slow_moment_decides_nothing_for_good(void)
{
    g_assert_cmpint(sent_plain(2000, G_USEC_PER_SEC), ==, 1000 - 32);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/choice/pays", test_compression_stays_where_it_pays);
    g_test_add_func("/choice/hitch", test_one_slow_moment_decides_nothing_for_good);
    return g_test_run();
}
