#include "common/bounds.h"
#include "server/routes/pace.h"

#include <glib.h>

/* Sends 1,000 MiB that compress to a third, at 400 MiB/s. Gives how many went plain over a link of that speed. */
static int sent_plain(int64_t link)
{
    Pace pace = {0};
    int plain = 0;
    int64_t now = 0;
    for (int i = 0; i < 1000; i++) {
        int64_t encoding = pace.plain ? 100 : G_USEC_PER_SEC / 400,
                sending = G_USEC_PER_SEC / link / (pace.plain ? 1 : 3);
        plain += pace.plain;
        pace_note(&pace, MIB, now, now + encoding);
        now += MAX(encoding, sending);
    }
    return plain;
}

static void test_compression_stays_where_it_pays(void)
{
    g_assert_cmpint(sent_plain(10), ==, 0);
    g_assert_cmpint(sent_plain(110), ==, 16);
    g_assert_cmpint(sent_plain(2000), ==, 1000 - 16);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pace/pays", test_compression_stays_where_it_pays);
    return g_test_run();
}
