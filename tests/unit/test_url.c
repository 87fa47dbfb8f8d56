#include "server/sources/url.h"

#include "common/base/text.h"

#include <string.h>

static void test_normal_form(void)
{
    const char *const cases[][2] = {
        {"HTTPS://Git.Example:443/Team//a.git/", "https://git.example/Team/a.git"},
        {"ssh://git@host:2222/a", "ssh://git@host:2222/a"},
        {"git@Host:team/a", "git@host:team/a"},
        {"file:///srv/my repo", "file:///srv/my repo"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *normal = url_normalise(cases[i][0], NULL);
        g_assert_cmpstr(normal, ==, cases[i][1]);
    }
}

static void test_refused(void)
{
    strv_each (url, WORDS("", "/srv/a", "ext::sh", "--upload-pack=x", "https://host/a/../b", "https://host/a/%2E%2e/b",
                          "https://p4ss@host/a", "ssh://me:p4ss@host/a", "https://host/a?token=p4ss",
                          "https://host/a\n", "ssh://-oProxyCommand=x/a", "git@host:../a", "https://host\\a")) {
        g_autoptr(GError) error = NULL;
        g_assert_null(url_normalise(url, &error));
        g_assert_null(strstr(error->message, "p4ss"));
    }
}

static void test_prefixes(void)
{
    strv_each (url, WORDS("https://host/team", "https://host/team/a", "https://host/team.git/info/lfs"))
        g_assert_true(url_is_below(url, "https://host/team"));
    strv_each (url, WORDS("https://host/team2", "https://host/team.github", "http://host/team", "https://host"))
        g_assert_false(url_is_below(url, "https://host/team"));
    strv_each (url, WORDS("https://host.git/a", "https://host:8443/a", "https://host.example/a"))
        g_assert_false(url_is_below(url, "https://host"));
    g_assert_true(url_is_below("git@host:team/a", "git@host:"));
}

static void test_submodules(void)
{
    const char *const cases[][3] = {
        {"https://host/team/a.git", "../b.git", "https://host/team/b.git"},
        {"https://host/team/a", "./b", "https://host/team/a/b"},
        {"https://host/a", "../../../b", "https://host/b"},
        {"git@host:team/a", "../../other/b", "git@host:other/b"},
        {"https://host/a", "https://me:p4ss@other/b", "https://other/b"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *url = url_of_submodule(cases[i][0], cases[i][1], NULL);
        g_assert_cmpstr(url, ==, cases[i][2]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/url/normal-form", test_normal_form);
    g_test_add_func("/url/refused", test_refused);
    g_test_add_func("/url/prefixes", test_prefixes);
    g_test_add_func("/url/submodules", test_submodules);
    return g_test_run();
}
