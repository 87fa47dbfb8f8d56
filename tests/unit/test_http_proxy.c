#include "common/base/text.h"
#include "common/net/http_proxy.h"

static void clear_variables(void)
{
    strv_each (name,
               WORDS("http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"))
        g_unsetenv(name);
}

static bool is_proxied(const char *url)
{
    g_autoptr(HttpProxy) proxy = http_proxy_for(url);
    return proxy;
}

static void test_exemptions(void)
{
    clear_variables();
    g_setenv("HTTPS_PROXY", "proxy:3128", true);
    g_setenv("NO_PROXY", "Farm.test, .corp.test,,10.16.0.0/12 192.0.2.7,fd00::/8,x,.", true);
    strv_each (url, WORDS("https://farm.test:7440", "https://a.FARM.test.", "https://corp.test", "https://10.31.2.3",
                          "https://192.0.2.7", "https://[fd12::1]:7440", "https://x", "https://127.0.0.2",
                          "https://localhost", "http://other.test"))
        g_assert_false(is_proxied(url));
    strv_each (url, WORDS("https://myfarm.test", "https://10.32.0.1", "https://192.0.2.70", "https://[fe12::1]",
                          "https://127.example.test"))
        g_assert_true(is_proxied(url));
    g_setenv("no_proxy", "*", true);
    g_assert_false(is_proxied("https://myfarm.test"));
}

static void test_description_has_no_password(void)
{
    clear_variables();
    g_setenv("all_proxy", "other:1", true);
    strv_each (url,
               WORDS("proxy:3128", "http://proxy:3128/", "me:hush@proxy:3128", "http://me:h@u/s#h://@proxy:3128/")) {
        g_setenv("https_proxy", url, true);
        g_autoptr(HttpProxy) proxy = http_proxy_for("https://farm.test");
        g_assert_cmpstr(proxy->description, ==, "the proxy proxy:3128 (from https_proxy)");
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/http-proxy/exemptions", test_exemptions);
    g_test_add_func("/http-proxy/description", test_description_has_no_password);
    return g_test_run();
}
