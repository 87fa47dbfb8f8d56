#include "common/observe/holds.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/shape.h"

#include <errno.h>
#include <string.h>

/* Entries come folder by folder, so each is looked up by its last name alone. */
typedef struct {
    const CallersFs *fs;
    GHashTable *links;
    GHashTable *inodes; /* the first path seen of each file that has several */
    const char *folder;
    int fd;                  /* -1 where the folder cannot be opened */
    const char *last_absent; /* so all below it is absent too */
    bool is_absent;
    bool is_callers;
} Cursor;

static void cursor_clear(Cursor *cursor)
{
    fd_close(&cursor->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cursor, cursor_clear)

/* A local compiler may report what this user cannot reach. To the farm's, that is simply not there. */
static bool is_absence(const Cursor *cursor, int cause)
{
    return cause == ENOENT || cause == ENOTDIR || (cause == EACCES && !cursor->fs->has_toolchain) ||
           cause == ENAMETOOLONG;
}

static void enter(Cursor *cursor, const char *folder)
{
    cursor_clear(cursor);
    cursor->folder = folder;
    cursor->is_absent = cursor->last_absent && path_below(folder, cursor->last_absent);
    if (!cursor->is_absent) {
        const CallersFs *fs = cursor->fs;
        cursor->fd =
            fs->open_folder ? fs->open_folder(folder, fs->context) : open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        cursor->is_absent = cursor->fd < 0 && is_absence(cursor, errno);
        cursor->last_absent = cursor->is_absent ? folder : NULL;
    }
    cursor->is_callers = !cursor->fs->has_toolchain && cursor->fs->is_callers(cursor->folder, cursor->fs->context);
}

static bool time_matches(const char *value, const struct stat *status)
{
    const char *time = strchr(value, '@');
    return !time || g_ascii_strtoll(time + 1, NULL, 10) == fs_nanoseconds(status->st_mtim);
}

static bool mode_matches(const char *value, const struct stat *status)
{
    const char *mode = strchr(value, '%');
    return !mode || g_ascii_strtoull(mode + 1, NULL, 8) == (status->st_mode & ACCESSPERMS);
}

static void note_hard_link(const Cursor *cursor, const Seen *seen, const struct stat *status)
{
    g_autofree char *inode = g_strdup_printf("%jx:%jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    g_autofree char *path = seen_path(seen);
    const char *first = g_hash_table_lookup(cursor->inodes, inode);
    strv_each (name, WORDS(first, path))
        g_hash_table_insert(cursor->links, g_strdup(name), g_strdup(first));
    if (!first)
        g_hash_table_insert(cursor->inodes, g_steal_pointer(&inode), g_steal_pointer(&path));
}

static bool file_matches(const Cursor *cursor, const Seen *seen, const struct stat *status)
{
    if (!S_ISREG(status->st_mode) || (bool)(status->st_mode & S_IXUSR) != seen_is_program(seen->kind) ||
        !time_matches(seen->value, status) || !mode_matches(seen->value, status))
        return false;
    if (status->st_nlink > 1 && !seen->toolchain)
        note_hard_link(cursor, seen, status);
    if (seen_is_probed(seen->kind))
        return g_ascii_strtoll(seen->value, NULL, 10) == status->st_size;
    Digest digest;
    bool has_digest = (cursor->fs->open_folder ? digest_memo_get_inside : digest_memo_get)(
        cursor->fs->memo, cursor->fd, seen->name, status, &digest, NULL);
    return has_digest && strncmp(digest.hex, seen->value, DIGEST_LENGTH) == 0;
}

static bool names_match(const Cursor *cursor, const Seen *seen)
{
    g_autoptr(GPtrArray) names = fs_list(cursor->fd, ".", NULL);
    return names && g_str_equal(observation_names_digest(names).hex, seen->value);
}

static bool entry_holds(Cursor *cursor, const Seen *seen)
{
    const CallersFs *fs = cursor->fs;
    bool farms = seen->toolchain && !fs->has_toolchain;
    if (!cursor->folder || seen->folder != cursor->folder)
        enter(cursor, seen->folder);
    if (seen->kind == SEEN_ON_PATH)
        return fs->finds(seen, fs->context);
    /* The farm's files are vouched for by its stamp, except where the caller has its own in their place. */
    if (farms && !cursor->is_callers) {
        g_autofree char *path =
            seen_is_absent(seen->kind) || seen_is_read(seen->kind) ? path_join(cursor->folder, seen->name) : NULL;
        if (!path || !fs->is_callers(path, fs->context))
            return true;
    }
    struct stat status;
    bool is_git = fs->hides_git && (g_str_equal(seen->name, ".git") || strstr(seen->folder, "/.git/") ||
                                    g_str_has_suffix(seen->folder, "/.git"));
    if (is_git)
        return seen_is_absent(seen->kind);
    bool is_zone = g_str_equal(seen->folder, "/etc") && g_str_equal(seen->name, path_name(UNIT_ZONE));
    if (cursor->fd < 0 || fstatat(cursor->fd, seen->name, &status, is_zone ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return farms ||
               (seen_is_absent(seen->kind) && (cursor->fd < 0 ? cursor->is_absent : is_absence(cursor, errno)));

    if (seen->kind == SEEN_LINK) {
        g_autofree char *target = fs_read_link(cursor->fd, seen->name, NULL);
        return g_strcmp0(target, seen->value) == 0;
    }
    if (seen->kind == SEEN_FOLDER || seen->kind == SEEN_LISTED)
        return S_ISDIR(status.st_mode) &&
               (seen->kind == SEEN_FOLDER ? mode_matches(seen->value, &status) : names_match(cursor, seen));
    return !seen_is_absent(seen->kind) && file_matches(cursor, seen, &status);
}

bool observation_holds(const GArray *entries, const CallersFs *fs, GArray *differences, GHashTable *links)
{
    g_autoptr(GHashTable) inodes = shape_map_new();
    g_auto(Cursor) cursor = {fs, links, inodes, .fd = -1};
    bool holds = true;
    array_each (const Seen, seen, entries) {
        if (entry_holds(&cursor, seen))
            continue;
        if (!differences)
            return false;
        g_array_append_vals(differences, seen, 1);
        holds = false;
    }
    return holds;
}
