/* Stands in for libFuzzer in an ordinary build: runs a target once on each file of the folder that is named. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "tests/fuzz/fuzz.h"

static void test_corpus(const void *folder)
{
    auto_fd int fd = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = fs_list(fd, folder, NULL);
    g_assert_true(names && names->len > 0);
    strv_each (name, names->pdata) {
        g_test_message("%s", name);
        g_autoptr(GBytes) contents = fs_read_file(fd, name, G_MAXINT, NULL);
        size_t size;
        const void *data = g_bytes_get_data(contents, &size);
        /* With no byte to spare after it, so that a sanitizer sees a read past the end. */
        g_autofree uint8_t *exact = g_memdup2(data, size);
        LLVMFuzzerTestOneInput(exact, size);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_assert_cmpint(argc, ==, 2);
    g_autofree char *name = path_join("/corpus", path_name(argv[1]));
    g_test_add_data_func(name, argv[1], test_corpus);
    return g_test_run();
}
