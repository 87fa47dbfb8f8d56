#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/content/batch.h"
#include "common/content/digest_memo.h"
#include "common/content/tree.h"
#include "tests/unit/scratch.h"

#include <unistd.h>

static void test_batch_in_any_pieces(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(Store) store = store_open(scratch, NULL);
    g_autoptr(GString) body = g_string_new(NULL);
    Words blobs = WORDS("first\n", "", "third");
    strv_each (blob, blobs) {
        Digest digest = digest_of(blob, strlen(blob));
        batch_append_header(body, &digest, (int64_t)strlen(blob));
        g_string_append(body, blob);
    }
    for (size_t piece = 1; piece <= body->len; piece += 7) {
        g_autoptr(BatchReader) reader = batch_reader_new(store);
        for (size_t at = 0; at < body->len; at += piece)
            g_assert_true(batch_reader_feed(reader, body->str + at, MIN(piece, body->len - at), NULL));
        g_assert_true(batch_reader_finish(reader, NULL));
        g_assert_cmpuint(batch_reader_stored(reader)->len, ==, 3);
    }
    g_autoptr(BatchReader) reader = batch_reader_new(store);
    g_assert_true(batch_reader_feed(reader, body->str, body->len - 1, NULL));
    g_assert_false(batch_reader_finish(reader, NULL));
    g_assert_false(batch_reader_feed(reader, "X", 1, NULL));
}

static bool have_all(GPtrArray *digests G_GNUC_UNUSED, void *context G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return true;
}

static void test_tree_depth_is_bounded(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(Store) store = store_open(scratch, NULL);
    Digest digest;
    for (int depth = 0; depth <= 129; depth++) {
        g_autoptr(GPtrArray) entries = tree_entries_new();
        if (depth > 0)
            tree_entries_add(entries, TREE_FOLDER, "d", digest.hex);
        g_autoptr(GBytes) folder = tree_encode(entries);
        g_assert_true(store_put(store, folder, &digest, NULL));
        g_autoptr(GPtrArray) listing = depth < 128 ? NULL : tree_list(store, &digest, have_all, NULL, NULL);
        g_assert_cmpuint(listing ? listing->len : 0, ==, depth == 128 ? 128 : 0);
    }
}

static void test_memo_sees_an_edit_that_keeps_size_and_time(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(DigestMemo) memo = digest_memo_open(scratch);
    auto_fd int folder = fs_open_folder(AT_FDCWD, scratch, NULL);
    auto_fd int fd = openat(folder, "file", O_WRONLY | O_CREAT, 0600);
    strv_each (text, WORDS("one", "two", "six")) {
        struct stat status;
        Digest digest;
        g_assert_cmpint(pwrite(fd, text, 3, 0), ==, 3);
        futimens(fd, (struct timespec[]){{1, 0}, {1, 0}});
        g_usleep(*text == 'o' ? 100000 : 0);
        fstat(fd, &status);
        g_assert_true(digest_memo_get(memo, folder, "file", &status, &digest, NULL));
        Digest expected = digest_of(text, 3);
        g_assert_cmpstr(digest.hex, ==, expected.hex);
    }
}

static void test_remove_any_depth(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    auto_fd int top = fs_make_folder(scratch, 0700, NULL);
    int folder = dup(top);
    for (int depth = 0; depth < 3000; depth++) {
        auto_fd int parent = folder;
        mkdirat(parent, "deep", 0700);
        folder = fs_open_folder(parent, "deep", NULL);
        fchmod(parent, depth ? 0 : 0700);
    }
    close(folder);
    g_assert_true(fs_remove(top, "deep", NULL));
    g_assert_cmpint(faccessat(top, "deep", F_OK, 0), <, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/batch/in-any-pieces", test_batch_in_any_pieces);
    g_test_add_func("/tree/depth-is-bounded", test_tree_depth_is_bounded);
    g_test_add_func("/memo/sees-an-edit-that-keeps-size-and-time", test_memo_sees_an_edit_that_keeps_size_and_time);
    g_test_add_func("/fs/remove-any-depth", test_remove_any_depth);
    return g_test_run();
}
