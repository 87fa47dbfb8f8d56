#include "client/launcher/check.h"

#include "client/launcher/toolchains.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <errno.h>
#include <string.h>

/* Entries come folder by folder, so each is looked up by its last name alone. */
typedef struct {
    const Launch *launch;
    json_t *links;
    json_t *inodes; /* the first path seen of each file that has several */
    const char *folder;
    char *local;
    int fd;                  /* -1 where the folder cannot be opened */
    const char *last_absent; /* so all below it is absent too */
    bool is_absent;
    bool is_callers;
} Cursor;

static void cursor_clear(Cursor *cursor)
{
    g_clear_pointer(&cursor->local, g_free);
    fd_close(&cursor->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cursor, cursor_clear)

/* A local compiler would not find what this user cannot reach, either. */
static bool is_absence(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == EACCES || cause == ENAMETOOLONG;
}

static void enter(Cursor *cursor, const char *folder)
{
    cursor_clear(cursor);
    cursor->folder = folder;
    cursor->local = invocation_to_local(cursor->launch->invocation, folder);
    cursor->is_absent = cursor->last_absent && path_below(folder, cursor->last_absent);
    if (!cursor->is_absent) {
        cursor->fd = open(cursor->local, O_PATH | O_DIRECTORY | O_CLOEXEC);
        cursor->is_absent = cursor->fd < 0 && is_absence(errno);
        cursor->last_absent = cursor->is_absent ? folder : NULL;
    }
    cursor->is_callers = policy_is_callers(cursor->launch->policy, cursor->local);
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
    g_autoptr(json_t) name = json_from_bytes(path);
    json_t *first = json_object_get(cursor->inodes, inode);
    if (!first) {
        json_object_set(cursor->inodes, inode, name);
        return;
    }
    json_object_set(cursor->links, json_string_value(first), first);
    json_object_set(cursor->links, json_string_value(name), first);
}

static bool file_matches(const Cursor *cursor, const Seen *seen, const struct stat *status)
{
    bool program = seen->kind == SEEN_READ_PROGRAM || seen->kind == SEEN_PROBED_PROGRAM;
    if (!S_ISREG(status->st_mode) || (bool)(status->st_mode & S_IXUSR) != program ||
        !time_matches(seen->value, status) || !mode_matches(seen->value, status))
        return false;
    if (status->st_nlink > 1 && !seen->toolchain)
        note_hard_link(cursor, seen, status);
    if (seen_is_probed(seen->kind))
        return g_ascii_strtoll(seen->value, NULL, 10) == status->st_size;
    Digest digest;
    return digest_memo_get(cursor->launch->memo, cursor->fd, seen->name, status, &digest, NULL) &&
           strncmp(digest.hex, seen->value, DIGEST_LENGTH) == 0;
}

static bool listing_matches(const Cursor *cursor, const Seen *seen)
{
    g_autoptr(GPtrArray) names = fs_list(cursor->fd, ".", NULL);
    return names && g_str_equal(observation_names_digest(names).hex, seen->value);
}

/* A compiler that runs "as" gets whichever the caller's PATH finds first. */
static bool search_matches(const Cursor *cursor, const Seen *seen)
{
    const Invocation *invocation = cursor->launch->invocation;
    /* nvcc puts its own folder first. */
    bool nowhere = g_str_equal(seen->value, SEEN_NOWHERE);
    bool vendors =
        !nowhere && g_str_equal(invocation->tool, "nvcc") && !g_strv_contains(WORDS("/usr/bin", "/bin"), seen->folder);
    if (vendors || g_str_equal(seen->name, invocation->tool))
        return true;
    g_autofree char *path = seen_path(seen);
    g_autofree char *found = invocation_find_program(seen->name);
    return nowhere ? !found : found && (g_str_equal(found, path) || invocation_same_program(found, path));
}

static bool entry_holds(Cursor *cursor, const Seen *seen)
{
    const Invocation *invocation = cursor->launch->invocation;
    bool farms = seen->toolchain && invocation->mode != MODE_LOCAL_COMPILER;
    if (!cursor->local || seen->folder != cursor->folder)
        enter(cursor, seen->folder);
    if (seen->kind == SEEN_ON_PATH)
        return !invocation->local || search_matches(cursor, seen);
    /* The farm's files are vouched for by its stamp, except where the caller has its own in their place. */
    if (farms && !cursor->is_callers) {
        g_autofree char *path =
            seen_is_absent(seen->kind) || seen_is_read(seen->kind) ? path_join(cursor->local, seen->name) : NULL;
        if (!path || !policy_is_callers(cursor->launch->policy, path))
            return true;
    }
    struct stat status;
    bool is_root = invocation->root && g_str_equal(seen->folder, "/") && g_str_equal(seen->name, path_name(UNIT_ROOT));
    bool is_git = invocation->mode == MODE_RUN && (g_str_equal(seen->name, ".git") || strstr(seen->folder, "/.git/") ||
                                                   g_str_has_suffix(seen->folder, "/.git"));
    if (is_root || is_git)
        return is_root ? seen->kind == SEEN_FOLDER : seen_is_absent(seen->kind);
    bool is_zone = g_str_equal(seen->folder, "/etc") && g_str_equal(seen->name, path_name(UNIT_ZONE));
    if (cursor->fd < 0 || fstatat(cursor->fd, seen->name, &status, is_zone ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return farms || (seen_is_absent(seen->kind) && (cursor->fd < 0 ? cursor->is_absent : is_absence(errno)));

    if (seen->kind == SEEN_LINK) {
        g_autofree char *target = fs_read_link(cursor->fd, seen->name, NULL);
        return g_strcmp0(target, seen->value) == 0;
    }
    if (seen->kind == SEEN_FOLDER || seen->kind == SEEN_LISTED)
        return S_ISDIR(status.st_mode) && (seen->kind == SEEN_FOLDER || listing_matches(cursor, seen));
    return !seen_is_absent(seen->kind) && file_matches(cursor, seen, &status);
}

bool check_holds(const Launch *launch, const Record *record, GArray *differences, json_t *links)
{
    if (record->command_length != strlen(launch->command_text) ||
        memcmp(record->command, launch->command_text, record->command_length) != 0)
        return false;
    g_autoptr(json_t) inodes = json_object();
    g_auto(Cursor) cursor = {launch, links, inodes, .fd = -1};
    bool holds = true;
    for (unsigned i = 0; i < record->seen->len && (holds || differences); i++) {
        const Seen *seen = &g_array_index(record->seen, Seen, i);
        if (entry_holds(&cursor, seen))
            continue;
        holds = false;
        if (differences)
            g_array_append_vals(differences, seen, 1);
    }
    return holds;
}

bool check_reusable(const Launch *launch, const Record *record, json_t *links)
{
    const json_t *then = json_object_get(record->result, "terminal"), *now = launch->invocation->terminal;
    bool silent = !json_text(record->result, "stderr") && launch->invocation->mode != MODE_RUN;
    return (silent || then == now || json_equal(then, now)) && !json_object_get(record->result, "uncached") &&
           (launch->invocation->mode == MODE_LOCAL_COMPILER ||
            toolchains_offer(launch, json_object_get(record->result, "toolchain"))) &&
           check_holds(launch, record, NULL, links);
}
