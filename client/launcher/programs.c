#include "client/launcher/programs.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <string.h>
#include <unistd.h>

#define MAX_FORWARDING_SCRIPT (4 * KIB)
#define MAX_FORWARDS 8

static bool is_launcher(const char *path)
{
    struct stat status;
    g_autofree char *real = lstat(path, &status) == 0 && S_ISLNK(status.st_mode) ? fs_real_path(path) : NULL;
    return real && g_strv_contains(WORDS("accelfarm", "ccache", "sccache", "distcc", "icecc"), path_name(real));
}

static bool is_program(const char *path)
{
    return access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static GStrv search_path(void)
{
    return g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "/usr/bin:/bin", ":", -1);
}

char *programs_find(const char *name)
{
    if (strchr(name, '/') && !is_launcher(name))
        return is_program(name) ? g_strdup(name) : NULL;
    g_auto(GStrv) folders = search_path();
    strv_each (folder, folders) {
        g_autofree char *path = path_join(*folder ? folder : ".", path_name(name));
        if (is_program(path) && !is_launcher(path))
            return g_steal_pointer(&path);
    }
    return NULL;
}

char *programs_find_along(const char *name, const char *search)
{
    g_auto(GStrv) folders = strchr(name, '/') ? NULL : g_strsplit(search, ":", -1);
    strv_each (folder, folders) {
        g_autofree char *path = path_join(*folder ? folder : ".", name);
        if (is_program(path))
            return g_steal_pointer(&path);
    }
    return folders ? NULL : g_strdup(name);
}

/* The whole of a script that can only run one program with the same arguments: a shell, comments, and that call. */
#define COMMENTS "(?:[ \\t]*(?:#[^\\n]*)?\\n)*"
#define FORWARDING_SCRIPT                                                                                              \
    "\\A#! ?(?:/usr/bin/env |/usr/bin/|/bin/)(?:ba|da)?sh(?: -e)? *\\n" COMMENTS                                       \
    "[ \\t]*(?:exec[ \\t]+)?([\"']?)(?<program>/[A-Za-z0-9_./+@-]+)\\1[ \\t]+\"\\$(?:@|\\{@\\})\"[ \\t]*"              \
    "(?:\\n" COMMENTS ")?\\z"

static char *forwarded_program(const char *path)
{
    struct stat status;
    bool is_small = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_FORWARDING_SCRIPT;
    g_autoptr(GBytes) script = is_small ? fs_read_file(AT_FDCWD, path, MAX_FORWARDING_SCRIPT, NULL) : NULL;
    /* bash runs that file first, and it may do anything. */
    if (!script || g_bytes_get_size(script) == 0 || g_getenv("BASH_ENV"))
        return NULL;
    g_autoptr(GRegex) pattern = g_regex_new(FORWARDING_SCRIPT, G_REGEX_RAW | G_REGEX_NEWLINE_LF, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_regex_match_full(pattern, g_bytes_get_data(script, NULL), (gssize)g_bytes_get_size(script), 0, 0, &match, NULL);
    g_autofree char *program = g_match_info_matches(match) ? g_match_info_fetch_named(match, "program") : NULL;
    return program && is_program(program) && !is_launcher(program) ? g_steal_pointer(&program) : NULL;
}

char *programs_see_through(const char *path)
{
    char *program = g_strdup(path), *next;
    for (int depth = 0; depth < MAX_FORWARDS && (next = forwarded_program(program)); depth++) {
        g_free(program);
        program = next;
    }
    return program;
}

bool programs_are_same(const char *path, const char *other)
{
    g_autofree char *one = programs_see_through(path), *another = programs_see_through(other);
    struct stat first, second;
    return stat(one, &first) == 0 && stat(another, &second) == 0 && first.st_ino == second.st_ino &&
           first.st_dev == second.st_dev;
}

char *programs_path_without_shims(const char *name)
{
    g_auto(GStrv) folders = search_path();
    g_autoptr(GPtrArray) kept = text_list_new();
    strv_each (folder, folders) {
        g_autofree char *path = path_join(folder, name);
        if (!is_launcher(path) || g_str_has_prefix(folder, "/usr/bin") || g_str_equal(folder, "/usr/local/bin"))
            g_ptr_array_add(kept, g_strdup(folder));
    }
    return text_join(":", text_list_words(kept));
}
