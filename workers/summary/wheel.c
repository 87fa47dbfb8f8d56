#include "workers/summary/wheel.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/summary/findings.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <unistd.h>

/* Real libraries pack to between a half and a tenth. */
#define MAX_RATIO 32
#define ALLOWED_ANYWAY (64 * MIB)
#define MAX_UNPACKED (16 * GIB)

typedef struct archive Zip;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Zip, archive_read_free)

bool wheel_is_named(const char *path)
{
    return g_str_equal(path_extension(path), ".whl");
}

/* Empty at the member's end, and once nothing is `left`. */
static Span next_block(Zip *zip, int64_t *left)
{
    const void *data = NULL;
    size_t size = 0;
    la_int64_t offset;
    while (*left > 0 && size == 0 && archive_read_data_block(zip, &data, &size, &offset) == ARCHIVE_OK)
        *left -= (int64_t)size + 1;
    return span_from((Span){data, data ? size : 0}, 0);
}

/* Other methods of compression let the file say how much memory they take, and no installer of wheels needs them. */
static bool has_usual_method(Zip *zip)
{
    const char *format = archive_format_name(zip);
    return format && (strstr(format, "(deflation)") || strstr(format, "(uncompressed)"));
}

/* Into a file, since one library may be larger than the worker's own share of memory. NULL unless it is code. */
static GMappedFile *unpack_code(Zip *zip, const char *name, int64_t *left)
{
    Span block = next_block(zip, left);
    if (!findings_may_be_code(name, block))
        return NULL;
    g_autofree char *path = NULL;
    auto_fd int fd = g_file_open_tmp("accelfarm-XXXXXX", &path, NULL);
    if (fd < 0)
        return NULL;
    unlink(path);
    while (block.size > 0 && fs_write_all(fd, block.data, block.size, name, NULL))
        block = next_block(zip, left);
    return g_mapped_file_new_from_fd(fd, false, NULL);
}

void wheel_each_member(Span wheel, WheelVisit visit, void *context)
{
    g_autoptr(Zip) zip = archive_read_new();
    archive_read_support_format_zip_seekable(zip);
    if (archive_read_open_memory(zip, wheel.data, wheel.size) != ARCHIVE_OK)
        return;
    int64_t left = MIN(MAX_RATIO * (int64_t)wheel.size + ALLOWED_ANYWAY, MAX_UNPACKED);
    struct archive_entry *entry;
    for (int status; left > 0 && (status = archive_read_next_header(zip, &entry)) != ARCHIVE_EOF;) {
        /* It warns of a name that the locale cannot spell, and then gives none. */
        if (status < ARCHIVE_WARN)
            return;
        const char *name = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "";
        left -= 1024 + (int64_t)strlen(name);
        g_autoptr(GMappedFile) code = has_usual_method(zip) ? unpack_code(zip, name, &left) : NULL;
        if (code)
            visit(name, span_of_file(code), context);
    }
}
