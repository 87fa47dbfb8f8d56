#include "common/project/manifest.h"

/* Single quotes keep these readable. */
static json_t *parse(const char *text)
{
    g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');
    return json_parse(json, strlen(json), "test", NULL);
}

static json_t *settings_of(const char *text, const char *name, GError **error)
{
    g_autoptr(json_t) raw = parse(text);
    g_autoptr(json_t) manifest = manifest_read(raw, error);
    return manifest ? manifest_settings(manifest, name, error) : NULL;
}

static void test_normal_form(void)
{
    g_autoptr(json_t) settings =
        settings_of("{'sources': './src\\\\*.c', 'flags': '-g', 'arch': 'z15', 'defines': ['A'],"
                    " 'targets': {'old': {'target': 'x86-avx512', 'arch': 'avx2', 'flags': {'c++': '-O1'}}}}",
                    "old", NULL);
    g_autoptr(json_t) expected = parse("{'sources': ['src/*.c'], 'flags': {'cxx': ['-O1']}, 'arch': ['avx2'], "
                                       "'defines': ['A'], 'target': 'x86-avx512'}");
    g_assert_true(json_equal(settings, expected));
    g_autoptr(json_t) again = manifest_read(settings, NULL);
    g_assert_true(json_equal(again, expected));
}

static void test_mistakes(void)
{
    const char *cases[][2] = {
        {"{'targets': {'cuda': {'arhc': 'sm_80'}}}", "targets.cuda: unknown key 'arhc'; did you mean 'arch'?"},
        {"{'targets': {'cdua': {}}}", "targets: unknown target 'cdua'; did you mean 'cuda'?*"},
        {"{'produce': ['static', 'shard']}", "produce[1]: unknown value 'shard'; did you mean 'shared'?"},
        {"{'produce': 'ptx'}", "produce: s390x has no 'ptx'*"},
        {"{'sources': '../a.c'}", "sources: '../a.c' lies outside the project*"},
        {"{'sources': 'C:\\\\a.c'}", "sources: * lies outside the project*"},
        {"{'arch': ['z14', 'z15']}", "arch: a job for s390x takes one architecture*"},
        {"{'arch': 'native'}", "arch: 'native' would mean*"},
        {"{'files': {'a.c': {'flags': '-march=native'}}}", "files: 'native' in*"},
        {"{'defines': '-DX'}", "defines: '-DX' must be NAME*"},
        {"{'name': '../x'}", "name: '../x' cannot be*"},
        {"{'timeout': '60'}", "timeout: must be a whole number*"},
        {"{'deps': [{'git': 'u'}]}", "deps: needs both 'git' and 'ref'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(settings_of(cases[i][0], "s390x", &error));
        if (!g_pattern_match_simple(cases[i][1], error->message))
            g_assert_cmpstr(error->message, ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/manifest/normal-form", test_normal_form);
    g_test_add_func("/manifest/mistakes", test_mistakes);
    return g_test_run();
}
