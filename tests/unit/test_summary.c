#include "workers/summary/summary.h"

#include <archive.h>
#include <archive_entry.h>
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

static void add_member(struct archive *zip, const char *name, uint16_t machine, size_t mebibytes)
{
    static const char zeros[1 << 20];
    Elf64_Ehdr header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                         .e_machine = GUINT16_TO_LE(machine)};
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    g_assert_cmpint(archive_write_header(zip, entry), ==, ARCHIVE_OK);
    archive_write_data(zip, &header, sizeof header);
    for (size_t i = 0; i < mebibytes; i++)
        archive_write_data(zip, zeros, sizeof zeros);
    archive_entry_free(entry);
}

/* The summary of a wheel in which a library for s390x follows one of that size. */
static json_t *summarise_wheel(size_t mebibytes)
{
    size_t room = 1 << 20, size;
    g_autofree char *bytes = g_malloc(room);
    struct archive *zip = archive_write_new();
    archive_write_set_format_zip(zip);
    archive_write_open_memory(zip, bytes, room, &size);
    add_member(zip, "large.so", EM_X86_64, mebibytes);
    add_member(zip, "last.so", EM_S390, 0);
    g_assert_cmpint(archive_write_free(zip), ==, ARCHIVE_OK);
    g_assert_null(summary_of("a.zip", bytes, size));
    return summary_of("a.whl", bytes, size);
}

static void test_zip_bomb(void)
{
    g_autoptr(json_t) usual = summarise_wheel(1), bomb = summarise_wheel(80);
    g_assert_cmpuint(json_array_size(json_object_get(usual, "machines")), ==, 2);
    g_assert_cmpuint(json_array_size(json_object_get(bomb, "machines")), ==, 1);
    g_assert_null(summary_of("empty.whl", NULL, 0));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/summary/damaged-program", test_damaged_program);
    g_test_add_func("/summary/no-code", test_no_code);
    g_test_add_func("/summary/zip-bomb", test_zip_bomb);
    return g_test_run();
}
