#include "server/auth/rates.h"
#include "server/http/anonymous_connections.h"

#include <sys/socket.h>
#include <unistd.h>

static bool is_open(int socket)
{
    char byte;
    return recv(socket, &byte, 1, MSG_DONTWAIT) < 0;
}

static void test_only_strangers_run_out_of_time(void)
{
    AnonymousConnections *anonymous = anonymous_connections_new();
    int ends[3][2];
    Peer *peers[3];
    for (int i = 0; i < 3; i++) {
        g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]), ==, 0);
        peers[i] = anonymous_connections_enter(anonymous, ends[i][0]);
    }
    anonymous_connections_welcome(anonymous, peers[1], true);
    anonymous_connections_welcome(anonymous, peers[2], false);
    anonymous_connections_sweep(anonymous, g_get_monotonic_time());
    g_assert_true(is_open(ends[0][1]));
    anonymous_connections_sweep(anonymous, g_get_monotonic_time() + G_TIME_SPAN_MINUTE);
    for (int i = 0; i < 3; i++) {
        g_assert_true(is_open(ends[i][1]) == (i > 0));
        anonymous_connections_leave(anonymous, peers[i]);
        close(ends[i][0]);
        close(ends[i][1]);
    }
    anonymous_connections_free(anonymous);
}

static int admitted_at(Rates *rates, const Key *key, int64_t second)
{
    int count = 0;
    while (rates_admit(rates, key, second * G_TIME_SPAN_SECOND, NULL))
        count++;
    return count;
}

static void test_a_rate_allows_one_burst(void)
{
    Rates *rates = rates_new(10);
    const Key *key = &(Key){"k", .name = "ci", .kind = "key"};
    g_assert_cmpint(admitted_at(rates, key, 100), ==, 200);
    g_assert_cmpint(admitted_at(rates, key, 101), ==, 10);
    g_assert_cmpint(admitted_at(rates, key, 9999), ==, 200);
    rates_free(rates);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/limits/strangers", test_only_strangers_run_out_of_time);
    g_test_add_func("/limits/rate", test_a_rate_allows_one_burst);
    return g_test_run();
}
