#include "server/upkeep/portable.h"

#include "common/base/bundle.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/content/temp_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <glob.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

typedef struct archive Writer;
typedef struct archive_entry Entry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writer, archive_write_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Entry, archive_entry_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(glob_t, globfree)

struct Portable {
    char *folder;
    GMutex lock;
    int files[PORTABLE_KINDS];
};

const char *portable_machine(void)
{
    struct utsname system;
    return uname(&system) == 0 ? g_intern_string(system.machine) : "unknown";
}

static bool add_own(Bundle *bundle, const char *folder, const char *name, GError **error)
{
    g_autofree char *program = fs_find_program(name, error), *path = path_join(folder, name);
    return program && bundle_add_program(bundle, path, program, error);
}

/* All that lies beside the helper, so that a new part of the worker needs no line here. */
static bool add_parts_of_worker(Bundle *bundle, GError **error)
{
    g_autofree char *helper = fs_find_program("accelfarm-helper", error);
    g_autofree char *folder = helper ? g_path_get_dirname(helper) : NULL;
    g_autoptr(GDir) listing = folder ? g_dir_open(folder, 0, error) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = path_join(folder, name);
        bool is_part = g_str_has_prefix(name, "accelfarm-") && !g_str_equal(name, "accelfarm-worker") &&
                       g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, X_OK) == 0;
        if (is_part && !add_own(bundle, BUNDLE_HOME, name, error))
            return false;
    }
    return listing;
}

static bool add_tools(Bundle *bundle, GError **error)
{
    strv_each (name, WORDS("bwrap", "bash", "ninja")) {
        g_autofree char *program = bundle_find_tool(name), *path = path_join(BUNDLE_HOME "/bin", name);
        if (!program)
            return fail(error, FARM_ERROR_SYSTEM, "a worker's archive needs '%s'; install it beside accelfarmd", name);
        if (!bundle_add_program(bundle, path, program, error))
            return false;
    }
    return true;
}

static void add_below(Bundle *bundle, int prefix, const char *source, const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(source, 0, NULL);
    if (!folder && faccessat(prefix, path, R_OK, 0) == 0)
        g_hash_table_insert(bundle->files, g_strdup(path), g_strdup(source));
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *inner_source = path_join(source, name), *inner_path = path_join(path, name);
        add_below(bundle, prefix, inner_source, inner_path);
    }
}

/* The manual and the like, as far as they are installed. A build folder has none. */
static void add_data(Bundle *bundle)
{
    g_autofree char *helper = fs_find_program("accelfarm-helper", NULL);
    if (!helper || !g_str_has_suffix(helper, "/" BUNDLE_HOME "/accelfarm-helper"))
        return;
    g_autofree char *prefix = g_canonicalize_filename("../../..", helper);
    auto_fd int top = fs_open_folder(AT_FDCWD, prefix, NULL);
    g_autofree char *start = g_strdup_printf("/proc/self/fd/%d/", top);
    g_autofree char *pattern = g_strconcat(start,
                                           "share/{accelfarm,doc/accelfarm,cmake/Accelfarm,"
                                           "{man/man?,bash-completion/*,zsh/*,fish/*}/{,_}accelfarm*}",
                                           NULL);
    g_auto(glob_t) found = {0};
    strv_each (match, glob(pattern, GLOB_BRACE, NULL, &found) == 0 ? found.gl_pathv : NULL) {
        g_autofree char *source = path_join(prefix, match + strlen(start));
        add_below(bundle, top, source, match + strlen(start));
    }
}

static Bundle *gather(PortableKind kind, GError **error)
{
    g_autoptr(Bundle) bundle = bundle_new(BUNDLE_HOME);
    if (!add_own(bundle, "bin", "accelfarm", error) || !add_own(bundle, BUNDLE_HOME, "accelfarm-helper", error))
        return NULL;
    if (kind == PORTABLE_ALL &&
        !(add_own(bundle, "bin", "accelfarmd", error) && add_own(bundle, "bin", "accelfarm-worker", error) &&
          add_parts_of_worker(bundle, error) && add_tools(bundle, error)))
        return NULL;
    add_data(bundle);
    return g_steal_pointer(&bundle);
}

static bool fail_writer(Writer *writer, GError **error)
{
    errno = archive_errno(writer);
    return fail_errno(error, "cannot write the portable archive");
}

static bool write_file(Writer *writer, const char *top, const char *path, const char *source, GError **error)
{
    struct stat status;
    g_autoptr(GMappedFile) file = g_mapped_file_new(source, false, error);
    if (!file || stat(source, &status) < 0)
        return file && fail_errno(error, "cannot read '%s'", source);
    size_t size = g_mapped_file_get_length(file);
    g_autofree char *name = path_join(top, path);
    g_autoptr(Entry) entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | (path_below(path, "share") ? 0644 : 0755));
    archive_entry_set_size(entry, (int64_t)size);
    archive_entry_set_mtime(entry, status.st_mtime, 0);
    return (archive_write_header(writer, entry) == ARCHIVE_OK &&
            archive_write_data(writer, g_mapped_file_get_contents(file), size) == (ssize_t)size) ||
           fail_writer(writer, error);
}

static char *top_name(void)
{
    return g_strconcat("accelfarm-" ACCELFARM_VERSION "-linux-", portable_machine(), NULL);
}

/* It lists no folders, so unpacking it into ~/.local changes the mode of none. */
static TempFile *write_archive(int folder, PortableKind kind, GError **error)
{
    g_autoptr(Bundle) bundle = gather(kind, error);
    g_autoptr(TempFile) file = bundle ? temp_file_new_unnamed(folder, 0644, error) : NULL;
    if (!file)
        return NULL;
    g_autoptr(Writer) writer = archive_write_new();
    archive_write_set_format_gnutar(writer);
    archive_write_add_filter_gzip(writer);
    /* Level 6 takes twice as long, for a twentieth less. */
    archive_write_set_options(writer, "gzip:compression-level=4,gzip:!timestamp");
    archive_write_set_bytes_in_last_block(writer, 1);
    bool fine = archive_write_open_fd(writer, temp_file_fd(file)) == ARCHIVE_OK || fail_writer(writer, error);
    g_autofree char *top = top_name();
    g_autoptr(GPtrArray) paths = text_sorted_keys(bundle->files);
    strv_each (path, paths->pdata)
        fine = fine && write_file(writer, top, path, g_hash_table_lookup(bundle->files, path), error);
    return fine && (archive_write_close(writer) == ARCHIVE_OK || fail_writer(writer, error)) ? g_steal_pointer(&file)
                                                                                             : NULL;
}

Portable *portable_new(const char *folder)
{
    Portable *portable = g_new(Portable, 1);
    *portable = (Portable){g_strdup(folder), .files = {-1, -1}};
    g_mutex_init(&portable->lock);
    return portable;
}

void portable_free(Portable *portable)
{
    for (PortableKind kind = 0; kind < PORTABLE_KINDS; kind++)
        fd_close(&portable->files[kind]);
    g_mutex_clear(&portable->lock);
    g_free(portable->folder);
    g_free(portable);
}

static int duplicate(int fd, GError **error)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 ? copy : fail_errno_fd(error, "cannot open the portable archive");
}

int portable_open(Portable *portable, PortableKind kind, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&portable->lock);
    if (portable->files[kind] < 0) {
        auto_fd int folder = fs_open_folder(AT_FDCWD, portable->folder, error);
        g_autoptr(TempFile) file = folder < 0 ? NULL : write_archive(folder, kind, error);
        portable->files[kind] = file ? duplicate(temp_file_fd(file), error) : -1;
    }
    return portable->files[kind] < 0 ? -1 : duplicate(portable->files[kind], error);
}

bool portable_pack(const char *folder, GError **error)
{
    if (!folder)
        return fail(error, FARM_ERROR_INVALID, "'pack' takes the folder to write the archive to");
    umask(022);
    g_autofree char *top = top_name(), *name = g_strconcat(top, ".tar.gz", NULL), *path = path_join(folder, name);
    auto_fd int place = fs_make_folder(folder, 0755, error);
    g_autoptr(TempFile) file = place < 0 ? NULL : write_archive(place, PORTABLE_ALL, error);
    return file && temp_file_commit(file, place, name, error) && puts(path) >= 0;
}
