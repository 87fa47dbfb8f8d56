#include "workers/observed/system_uses.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/observed/machine.h"
#include "workers/sandbox/view.h"

#include <string.h>

typedef struct {
    struct stat status; /* its mode is 0 where there is nothing */
    Touch how;
    char *target;
    Digest contents; /* once it has been asked for: of its bytes or its names */
} Entry;

struct SystemUses {
    const Task *task;
    GPtrArray *roots;
    UnitFs *fs;
    GHashTable *entries;
    bool has_moved;
};

static void entry_free(void *data)
{
    g_free(((Entry *)data)->target);
    g_free(data);
}

SystemUses *system_uses_new(const Task *task)
{
    SystemUses *uses = g_new(SystemUses, 1);
    GPtrArray *roots = text_list_of(task->toolchain->site->system ? NULL : WORDS(VIEW_LOADER_CACHE));
    *uses = (SystemUses){task, roots, machine_fs_new(task, roots, NULL, NULL, NULL),
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free)};
    return uses;
}

void system_uses_free(SystemUses *uses)
{
    g_hash_table_unref(uses->entries);
    unit_fs_free(uses->fs);
    g_ptr_array_unref(uses->roots);
    g_free(uses);
}

bool system_uses_covers(const SystemUses *uses, const char *path)
{
    return g_hash_table_contains(uses->entries, path) || unit_fs_is_mounted(uses->fs, path);
}

bool system_uses_leads_to(SystemUses *uses, const char *path)
{
    return node_is_folder(unit_fs_find(uses->fs, path));
}

static struct stat look(const SystemUses *uses, const char *path)
{
    struct stat status = {0};
    g_autofree char *here = unit_fs_shows(uses->fs, path) ? unit_fs_locate(uses->fs, path) : NULL;
    bool follows = !uses->task->toolchain->site->system && text_is_among(path, view_system_roots);
    if (here && fstatat(AT_FDCWD, here, &status, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        status.st_mode = 0;
    /* A hidden folder is there, and empty. */
    if (!here && node_is_folder(unit_fs_find(uses->fs, path)))
        status.st_mode = S_IFDIR;
    return status;
}

static Entry *find(SystemUses *uses, const char *path)
{
    Entry *entry = g_hash_table_lookup(uses->entries, path);
    if (entry)
        return entry;
    entry = g_new(Entry, 1);
    *entry = (Entry){look(uses, path)};
    g_autofree char *here = S_ISLNK(entry->status.st_mode) ? unit_fs_locate(uses->fs, path) : NULL;
    entry->target = here ? fs_read_link(AT_FDCWD, here, NULL) : NULL;
    g_hash_table_insert(uses->entries, g_strdup(path), entry);
    return entry;
}

static Digest read_contents(const SystemUses *uses, const char *path, const struct stat *status)
{
    Digest digest = {""};
    if (S_ISDIR(status->st_mode))
        return unit_fs_names_digest(uses->fs, path);
    if (S_ISREG(status->st_mode))
        digest_memo_get(uses->task->worker->memo, AT_FDCWD, path, status, &digest, NULL);
    return digest;
}

static const char *contents_of(const SystemUses *uses, const char *path, Entry *entry)
{
    if (!*entry->contents.hex)
        entry->contents = read_contents(uses, path, &entry->status);
    return entry->contents.hex;
}

/* A folder's own time changes with any name in it. Installing any package writes the loader's cache anew. */
static bool is_same(const SystemUses *uses, const char *path, const Entry *entry)
{
    struct stat now = look(uses, path);
    const struct stat *then = &entry->status;
    if (now.st_mode != then->st_mode || now.st_mode == 0)
        return now.st_mode == then->st_mode;
    if (fs_is_unchanged(then, &now) || (S_ISDIR(now.st_mode) && !*entry->contents.hex && now.st_ino == then->st_ino))
        return true;
    return g_str_equal(path, VIEW_LOADER_CACHE) &&
           g_str_equal(read_contents(uses, path, &now).hex, entry->contents.hex);
}

mode_t system_uses_touch(SystemUses *uses, const char *path, Touch how, const char **target)
{
    bool is_known = g_hash_table_contains(uses->entries, path);
    Entry *entry = find(uses, path);
    *target = entry->target;
    if (uses->task->toolchain->site->system)
        return entry->status.st_mode & S_IFMT;
    /* Only folders on the way are spared a second look. A change to one shows in what lies below it. */
    bool is_passed = S_ISDIR(entry->status.st_mode) && !(how & TOUCH_READ);
    uses->has_moved |= is_known && !is_passed && !is_same(uses, path, entry);
    entry->how |= how;
    if (how & TOUCH_READ)
        contents_of(uses, path, entry);
    return entry->status.st_mode & S_IFMT;
}

int system_uses_open(const SystemUses *uses, const char *path)
{
    g_autofree char *here = unit_fs_locate(uses->fs, path);
    return open(here, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
}

/* A value is a digest or a size, and then perhaps the mode and the time; see observation.h. */
static char *describe_file(const char *path, const Entry *entry, Touch how)
{
    GString *value = g_string_new(how & TOUCH_READ ? entry->contents.hex : NULL);
    if (!(how & TOUCH_READ))
        g_string_append_printf(value, "%jd", (intmax_t)entry->status.st_size);
    /* Machines write the loader's cache anew when they boot. */
    if (how & TOUCH_DATE && !g_str_equal(path, VIEW_LOADER_CACHE))
        g_string_append_printf(value, "%%%o@%" G_GINT64_FORMAT, entry->status.st_mode & ACCESSPERMS,
                               fs_nanoseconds(entry->status.st_mtim));
    return g_string_free(value, false);
}

static SeenKind kind_of(const Entry *entry, Touch how)
{
    mode_t mode = entry->status.st_mode;
    if (mode == 0 || S_ISDIR(mode) || S_ISLNK(mode))
        return mode == 0 ? SEEN_ABSENT : S_ISDIR(mode) ? SEEN_FOLDER : SEEN_LINK;
    if (how & TOUCH_READ)
        return mode & S_IXUSR ? SEEN_READ_PROGRAM : SEEN_READ;
    return mode & S_IXUSR ? SEEN_PROBED_PROGRAM : SEEN_PROBED;
}

static Touch touch_of(const Seen *seen)
{
    bool is_file = seen_is_read(seen->kind) || seen_is_probed(seen->kind);
    return TOUCH_PROBE | (seen_is_read(seen->kind) || seen->kind == SEEN_LISTED ? TOUCH_READ : 0) |
           (is_file && strchr(seen->value, '@') ? TOUCH_DATE : 0);
}

static bool holds(const SystemUses *uses, const char *path, Entry *entry, const Seen *seen)
{
    Touch how = touch_of(seen);
    const char *contents = how & TOUCH_READ ? contents_of(uses, path, entry) : "";
    if (seen->kind == SEEN_LISTED)
        return S_ISDIR(entry->status.st_mode) && g_str_equal(contents, seen->value);
    if (kind_of(entry, how) != (seen_is_absent(seen->kind) ? SEEN_ABSENT : seen->kind))
        return false;
    g_autofree char *value =
        seen_is_read(seen->kind) || seen_is_probed(seen->kind) ? describe_file(path, entry, how) : NULL;
    return seen->kind == SEEN_LINK ? g_strcmp0(entry->target, seen->value) == 0
                                   : !value || g_str_equal(value, seen->value);
}

bool system_uses_adopt(SystemUses *uses, const GArray *seen)
{
    if (uses->task->toolchain->site->system)
        return true;
    g_autoptr(GPtrArray) entries = g_ptr_array_sized_new(seen->len);
    array_each (const Seen, each, seen) {
        g_autofree char *path = !each->toolchain || each->kind == SEEN_ON_PATH ? NULL
                                : each->kind == SEEN_LISTED                    ? g_strdup(each->folder)
                                                                               : seen_path(each);
        Entry *entry = path && system_uses_covers(uses, path) ? find(uses, path) : NULL;
        /* The other worker showed a folder that this one does not. */
        if (entry ? !holds(uses, path, entry, each)
                  : path && !seen_is_absent(each->kind) && !system_uses_leads_to(uses, path))
            return false;
        g_ptr_array_add(entries, entry);
    }
    list_each (Entry, entry, entries)
        if (entry)
            entry->how |= touch_of(&g_array_index(seen, Seen, entry_index));
    return true;
}

bool system_uses_are_steady(SystemUses *uses)
{
    map_each (path, entry, uses->entries)
        uses->has_moved = uses->has_moved || (((Entry *)entry)->how && !is_same(uses, path, entry));
    return !uses->has_moved;
}

GBytes *system_uses_encode(const SystemUses *uses)
{
    g_autoptr(GArray) seen = g_array_new(false, false, sizeof(Seen));
    g_autoptr(GStringChunk) strings = g_string_chunk_new(65536);
    map_each (path, value, uses->entries) {
        const Entry *entry = value;
        if (!entry->how)
            continue;
        SeenKind kind = kind_of(entry, entry->how);
        g_autofree char *folder = g_path_get_dirname(path);
        g_autofree char *text =
            seen_is_read(kind) || seen_is_probed(kind) ? describe_file(path, entry, entry->how) : NULL;
        Seen own = {kind, true, g_string_chunk_insert_const(strings, folder), path_name(path),
                    text            ? g_string_chunk_insert(strings, text)
                    : entry->target ? entry->target
                                    : ""};
        g_array_append_val(seen, own);
        if (kind == SEEN_FOLDER && entry->how & TOUCH_READ)
            g_array_append_vals(
                seen, &(Seen){SEEN_LISTED, true, g_string_chunk_insert_const(strings, path), ".", entry->contents.hex},
                1);
    }
    GString *encoded = g_string_new(NULL);
    observation_encode(seen, encoded);
    return g_string_free_to_bytes(encoded);
}
