#include "common/base/bundle.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

/* The host's name service modules may ask for these, and the host's own fit no other libc. */
#define PARTS_OF_LIBC                                                                                                  \
    WORDS("libdl.so.2", "libm.so.6", "libnss_compat.so.2", "libpthread.so.0", "libresolv.so.2", "librt.so.1")

Bundle *bundle_new(const char *home)
{
    Bundle *bundle = g_new(Bundle, 1);
    *bundle = (Bundle){g_strdup(home), g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return bundle;
}

void bundle_free(Bundle *bundle)
{
    g_hash_table_unref(bundle->files);
    g_free(bundle->home);
    g_free(bundle);
}

static void add_at_home(Bundle *bundle, const char *folder, const char *name, const char *source)
{
    g_hash_table_insert(bundle->files, g_build_filename(bundle->home, folder, name, NULL), g_strdup(source));
}

static bool needs_loader(const char *program)
{
    auto_fd int fd = open(program, O_RDONLY | O_CLOEXEC);
    ElfW(Ehdr) head;
    ElfW(Phdr) part;
    if (pread(fd, &head, sizeof head, 0) != sizeof head || memcmp(head.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < head.e_phnum; i++)
        if (pread(fd, &part, sizeof part, (off_t)(head.e_phoff + i * sizeof part)) == sizeof part &&
            part.p_type == PT_INTERP)
            return true;
    return false;
}

static void add_parts_of_libc(Bundle *bundle, const char *libc)
{
    g_autofree char *folder = g_path_get_dirname(libc);
    strv_each (name, PARTS_OF_LIBC) {
        g_autofree char *path = path_join(folder, name);
        if (access(path, R_OK) == 0)
            add_at_home(bundle, BUNDLE_LIBRARIES, name, path);
    }
}

/* With that variable, the loader prints "NAME => PATH (ADDRESS)" for each library, and itself without such a name. */
static bool add_libraries(Bundle *bundle, const char *program, GError **error)
{
    g_autofree char *listing = NULL;
    g_auto(GStrv) variables = g_environ_setenv(g_get_environ(), "LD_TRACE_LOADED_OBJECTS", "1", true);
    if (!g_spawn_sync(NULL, (char **)WORDS(program), variables, 0, NULL, NULL, &listing, NULL, NULL, error))
        return false;
    if (strstr(listing, " => not found"))
        return fail(error, FARM_ERROR_SYSTEM, "'%s' lacks a library; 'ldd' names it", program);
    g_autoptr(GRegex) line = g_regex_new("^\\s*(?:(\\S+) => )?(/.*) \\(0x", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(line, listing, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1), *path = g_match_info_fetch(match, 2);
        if (path_is_name(name))
            add_at_home(bundle, BUNDLE_LIBRARIES, name, path);
        else
            add_at_home(bundle, "", BUNDLE_LOADER, path);
        if (g_str_has_prefix(name, "libc.so."))
            add_parts_of_libc(bundle, path);
    }
    return true;
}

bool bundle_add_program(Bundle *bundle, const char *path, const char *program, GError **error)
{
    g_autofree char *home = bundle_own_home();
    g_autofree char *bundled = home ? g_build_filename(home, BUNDLE_PROGRAMS, path_name(path), NULL) : NULL;
    const char *real = bundled && access(bundled, R_OK) == 0 ? bundled : program;
    if (!needs_loader(real)) {
        g_hash_table_insert(bundle->files, g_strdup(path), g_strdup(real));
        return true;
    }
    char *starter = fs_find_program("accelfarm-start", error);
    if (!starter)
        return false;
    g_hash_table_insert(bundle->files, g_strdup(path), starter);
    add_at_home(bundle, BUNDLE_PROGRAMS, path_name(path), real);
    return add_libraries(bundle, program, error);
}

char *bundle_own_home(void)
{
    g_autofree char *self = fs_read_link(AT_FDCWD, "/proc/self/exe", NULL);
    /* After an upgrade, the kernel adds " (deleted)". */
    return self && g_str_has_prefix(path_name(self), BUNDLE_LOADER) ? g_path_get_dirname(self) : NULL;
}

const char *bundle_own_program(void)
{
    g_autofree char *home = bundle_own_home();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return home ? (const char *)getauxval(AT_EXECFN) : "/proc/self/exe";
}

char *bundle_find_tool(const char *name)
{
    g_autofree char *home = bundle_own_home();
    g_autofree char *own = home ? g_build_filename(home, "bin", name, NULL) : NULL;
    return own && access(own, X_OK) == 0 ? g_steal_pointer(&own) : g_find_program_in_path(name);
}
