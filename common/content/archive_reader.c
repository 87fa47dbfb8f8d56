#include "common/content/archive_reader.h"

#include "common/base/bounds.h"
#include "common/base/path.h"

#include <locale.h>

#define BLOCK 65536

Reader *reader_new(void)
{
    Reader *reader = archive_read_new();
    int (*const abilities[])(Reader *) = {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                                          archive_read_support_filter_xz,   archive_read_support_filter_zstd,
                                          archive_read_support_format_tar,  archive_read_support_format_empty,
                                          archive_read_support_format_zip};
    for (size_t i = 0; i < G_N_ELEMENTS(abilities); i++)
        abilities[i](reader);
    return reader;
}

Reader *reader_of_fd(int fd)
{
    Reader *reader = reader_new();
    archive_read_open_fd(reader, fd, MIB);
    return reader;
}

bool reader_fail(Reader *reader, GError **error)
{
    const char *cause = archive_error_string(reader);
    return fail(error, FARM_ERROR_INVALID, "it is no tar or zip archive that can be read: %s",
                cause ? cause : "damaged");
}

char *reader_normal_path(const char *given, GError **error)
{
    g_auto(GStrv) names = g_strsplit(given ? given : "..", "/", -1);
    g_autoptr(GString) path = g_string_new(NULL);
    strv_each (name, names)
        if (*name && !g_str_equal(name, "."))
            g_string_append(g_string_append(path, path->len ? "/" : ""), name);
    if (path->len == 0 || path_is_inside(path->str))
        return g_strdup(path->str);
    return fail_null(error, FARM_ERROR_INVALID, "the archive's entry '%.200s' lies outside it, or past the limits",
                     given ? given : "");
}

static bool visit_entries(Reader *reader, EntryVisit visit, void *context, GError **error)
{
    if (archive_error_string(reader))
        return reader_fail(reader, error);
    for (struct archive_entry *entry;;) {
        int status = archive_read_next_header(reader, &entry);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return status == ARCHIVE_EOF || reader_fail(reader, error);
        g_autofree char *path = reader_normal_path(archive_entry_pathname(entry), error);
        if (!path || !visit(reader, entry, path, context, error))
            return false;
    }
}

bool reader_visit(Reader *reader, EntryVisit visit, void *context, GError **error)
{
    /* libarchive gives names in the thread's character set, and drops those that do not fit. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), usual = uselocale(utf8);
    bool whole = visit_entries(reader, visit, context, error);
    uselocale(usual);
    if (utf8)
        freelocale(utf8);
    return whole;
}

/* The size of the next block; 0 at the end, and -1 on failure. */
static ssize_t read_block(Reader *reader, uint8_t block[BLOCK], int64_t room, GError **error)
{
    ssize_t got = archive_read_data(reader, block, BLOCK);
    if (got < 0)
        reader_fail(reader, error);
    return got > room ? fail_fd(error, FARM_ERROR_TOO_LARGE, "what the archive holds passes the limit") : MAX(got, -1);
}

GBytes *reader_take(Reader *reader, int64_t limit, GError **error)
{
    g_autoptr(GByteArray) all = g_byte_array_new();
    uint8_t block[BLOCK];
    ssize_t got;
    while ((got = read_block(reader, block, limit - all->len, error)) > 0)
        g_byte_array_append(all, block, (unsigned)got);
    return got < 0 ? NULL : g_byte_array_free_to_bytes(g_steal_pointer(&all));
}

TempFile *reader_take_file(Reader *reader, Store *store, int64_t limit, GError **error)
{
    g_autoptr(TempFile) file = store_begin(store, error);
    uint8_t block[BLOCK];
    for (ssize_t got; file && (got = read_block(reader, block, limit - temp_file_size(file), error)) != 0;)
        if (got < 0 || !temp_file_write(file, block, (size_t)got, error))
            return NULL;
    return g_steal_pointer(&file);
}
