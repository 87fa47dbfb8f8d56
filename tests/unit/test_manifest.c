#include "common/project/job_settings.h"
#include "common/project/manifest.h"
#include "common/project/toolchain.h"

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
        {"{'env': {'A-B': ''}}", "env: 'A-B' is no variable's name"},
        {"{'embed': {'namespace': 'a::1'}}", "embed.namespace: 'a::1' is no C++ namespace"},
        {"{'flags': {'cdua': '-g'}}", "flags: unknown key 'cdua'; did you mean 'cuda'?"},
        {"{'arch': 'a:b c'}", "arch: 'a:b c' cannot be*"},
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

static void assert_words(Words words, const char *expected)
{
    g_autofree char *line = text_join(" ", words);
    g_assert_cmpstr(line, ==, expected);
}

static void test_options_of_architectures(void)
{
    g_autoptr(json_t) gpu =
        settings_of("{'arch': ['gfx90a:xnack+', 'gfx90a:xnack-'], 'files': {'a': {'arch': 'gfx906'}}}", "rocm", NULL);
    g_autoptr(GPtrArray) archs = manifest_archs(gpu), needs = NULL, plain = NULL;
    assert_words(text_list_words(archs), "gfx90a gfx906");
    g_autoptr(json_t) hardware = toolchain_test_needs(gpu);
    needs = json_to_words(hardware);
    assert_words(text_list_words(needs), "gfx90a");
    g_autoptr(json_t) cpu = settings_of("{'arch': 'z15+x'}", "s390x", NULL);
    plain = manifest_archs(cpu);
    assert_words(text_list_words(plain), "z15+x");
}

static void test_job_settings(void)
{
    g_autoptr(json_t) json = settings_of("{'flags': {'all': '-a', 'c': '-c'}, 'outputs': [], 'files': {'x/*.c': "
                                         "{'arch': 'z13'}, 'x/long*.c': {'flags': '-l'}}}",
                                         "s390x", NULL);
    g_autoptr(JobSettings) settings = job_settings_decode(json, WORDS("z14"), NULL);
    g_assert_true(settings->outputs && !*settings->outputs && !settings->test);
    static const char *const cases[][2] = {{"a.c", "z14 -a -c"}, {"x/a.c", "z13 -a -c"}, {"x/longer.c", "z14 -l"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const JobSettings *own = job_settings_for(settings, cases[i][0]);
        g_autoptr(GPtrArray) words = text_list_of(own->arch);
        job_settings_add_flags(own, words, "c");
        assert_words(text_list_words(words), cases[i][1]);
    }
    g_autoptr(json_t) wrong = parse("{'steps': 1}");
    g_autoptr(GError) error = NULL;
    g_assert_null(job_settings_decode(wrong, NULL, &error));
    g_assert_nonnull(strstr(error->message, "'steps'"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/manifest/normal-form", test_normal_form);
    g_test_add_func("/manifest/mistakes", test_mistakes);
    g_test_add_func("/manifest/options-of-architectures", test_options_of_architectures);
    g_test_add_func("/manifest/job-settings", test_job_settings);
    return g_test_run();
}
