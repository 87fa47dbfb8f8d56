/* The input is a repository's address, and on a second line a submodule's. */
#include "server/sources/url.h"
#include "tests/fuzz/fuzz.h"

static void check_normal(const char *url)
{
    g_autofree char *again = url_normalise(url, NULL);
    g_assert_cmpstr(again, ==, url);
    g_assert_true(url_is_below(url, url));
    /* git must not take it for an option, nor a server climb out of an allowed prefix. */
    g_assert_true(*url != '-');
    g_assert_true(!strstr(url, "/../") && !g_str_has_suffix(url, "/.."));
    if (url_is_below(url, "https://host/team"))
        g_assert_true(g_regex_match_simple("^https://host/team(\\.git)?(/|$)", url, 0, 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(data, size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 2);
    g_autoptr(GError) error = NULL;
    g_autofree char *base = url_normalise(lines[0] ? lines[0] : "", &error);
    fuzz_check_outcome(base, error);
    if (!base)
        return 0;
    check_normal(base);
    g_autofree char *submodule = lines[1] ? url_of_submodule(base, lines[1], NULL) : NULL;
    if (submodule)
        check_normal(submodule);
    return 0;
}
