#include "workers/summary/summary.h"

#include <elf.h>

/* Under the sanitizers, this finds reads outside the file. */
static void test_damaged_program(void)
{
    size_t size;
    g_autofree char *program = NULL;
    g_assert_true(g_file_get_contents("/bin/true", &program, &size, NULL));
    g_autoptr(json_t) whole = summary_of("true", program, size);
    g_assert_true(g_str_has_prefix(json_text(whole, "glibc"), "2."));
    for (int round = 0; round < 2000; round++) {
        int length = round % 4 ? (int)size : g_test_rand_int_range(sizeof(Elf64_Ehdr), (int)size);
        g_autofree uint8_t *copy = g_memdup2(program, (size_t)length);
        for (int i = 0; i < 100; i++) {
            int offset = g_test_rand_int_range(0, MIN(length - SELFMAG, 4096));
            copy[i % 2 ? SELFMAG + offset : length - 1 - offset] = (uint8_t)g_test_rand_int();
        }
        g_autoptr(json_t) summary = summary_of("true", copy, (size_t)length);
        g_assert_cmpuint(json_array_size(json_object_get(summary, "machines")), ==, 1);
    }
}

static void test_no_code(void)
{
    const char archive[] = "!<arch>\nname/           0           0     0     644     9999999999`\n\177ELF";
    g_assert_null(summary_of("a.a", archive, sizeof archive));
    g_assert_null(summary_of("a.ptx", "text", 4));
    g_assert_null(summary_of("empty", NULL, 0));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/summary/damaged-program", test_damaged_program);
    g_test_add_func("/summary/no-code", test_no_code);
    return g_test_run();
}
