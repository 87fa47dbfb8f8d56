#include "workers/observed/job_watch.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/transfer.h"
#include "common/observe/interpreter.h"
#include "common/project/layout.h"
#include "workers/observed/machine.h"
#include "workers/observed/system_uses.h"

#include <string.h>

#define MAX_LINKS 40
#define MAX_INTERPRETERS 5
#define MAX_USES 500000

struct JobWatch {
    const Task *task;
    int workspace;
    GMutex lock;
    SystemUses *system;
    GHashTable *uses;       /* of the source */
    GHashTable *programs;   /* the system's whose interpreters have been noted */
    GHashTable *link_names; /* the last names that the job's own links have had */
    bool has_unknown_links; /* some may have come out of the source */
    bool has_gaps;
};

JobWatch *job_watch_new(const Task *task, int workspace)
{
    JobWatch *watch = g_new(JobWatch, 1);
    *watch =
        (JobWatch){task, workspace, .system = system_uses_new(task), shape_map_new(), shape_map_new(), shape_map_new()};
    g_mutex_init(&watch->lock);
    return watch;
}

void job_watch_free(JobWatch *watch)
{
    system_uses_free(watch->system);
    g_hash_table_unref(watch->uses);
    g_hash_table_unref(watch->programs);
    g_hash_table_unref(watch->link_names);
    g_mutex_clear(&watch->lock);
    g_free(watch);
}

static void use(JobWatch *watch, SourceUse kind, const char *path)
{
    watch->has_gaps |= g_hash_table_size(watch->uses) > MAX_USES;
    if (!watch->has_gaps)
        g_hash_table_insert(watch->uses, g_strconcat((char[]){(char)kind, '\0'}, path, NULL), NULL);
}

/* The path from the workspace, or NULL. */
static char *in_workspace(const char *path)
{
    const char *own = path_below(path, LAYOUT_ROOT), *tmp = path_below(path, "/tmp"),
               *kept = path_below(path, UNIT_TMP);
    return own ? g_strdup(*own ? own : ".") : tmp ? path_join("tmp", tmp) : kept ? path_join("kept", kept) : NULL;
}

/* wrappers.c mounts each folder of compilers a second time, in the plan. */
static char *uncover(const JobWatch *watch, const char *path)
{
    const char *rest = path_below(path, LAYOUT_PLAN "/real");
    char *name;
    unsigned long index = rest ? strtoul(rest, &name, 10) : 0;
    GStrv folders = watch->task->toolchain->compiler_folders;
    bool is_mirror =
        rest && index < g_strv_length(folders) && *name == '/' && g_str_equal(name + 1, path_name(folders[index]));
    return is_mirror ? g_strdup(folders[index]) : NULL;
}

/* Notes one name of a path. Gives its type, and sets `*target` to what a link holds, which the caller owns. */
static mode_t visit(JobWatch *watch, const char *path, Touch how, char **target)
{
    const char *borrowed = NULL, *source = path_below(path, LAYOUT_SRC);
    if (system_uses_covers(watch->system, path)) {
        mode_t type = system_uses_touch(watch->system, path, how, &borrowed);
        *target = g_strdup(borrowed);
        return type;
    }
    if ((*target = uncover(watch, path)))
        return S_IFLNK;
    g_autofree char *own = in_workspace(path);
    struct stat status;
    if (!own)
        return system_uses_leads_to(watch->system, path) ? S_IFDIR : 0;
    if (source && *source)
        use(watch, USE_PATH, source);
    if (fstatat(watch->workspace, own, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    *target = S_ISLNK(status.st_mode) ? fs_read_link(watch->workspace, own, NULL) : NULL;
    return status.st_mode & S_IFMT;
}

/* These lead to any file under another name, or hold links that the worker cannot see. */
static bool is_out_of_sight(const char *path)
{
    return (path_below(path, "/proc") || path_below(path, "/dev")) &&
           g_regex_match_simple("/(cwd|root|fd/[0-9]+|\\.\\.)/.", path, 0, 0);
}

/* Notes each name on the way. Gives the path without links, where its folder exists, and sets `*type`. */
static char *resolve(JobWatch *watch, const char *spelled, bool follow, Touch how, mode_t *type)
{
    g_autoptr(GString) path = g_string_sized_new(256);
    g_autofree char *expanded = NULL;
    int links = 0;
    *type = S_IFDIR;
    for (const char *rest = spelled + strspn(spelled, "/"); *rest; rest += strspn(rest, "/")) {
        size_t length = strcspn(rest, "/"), parent = path->len;
        const char *name = rest;
        rest += length;
        if (length <= 2 && strspn(name, ".") >= length) {
            g_string_truncate(path, length == 2 && parent ? (size_t)(strrchr(path->str, '/') - path->str) : parent);
            continue;
        }
        g_string_append_len(g_string_append_c(path, '/'), name, (gssize)length);
        bool is_last = !rest[strspn(rest, "/")];
        g_autofree char *target = NULL;
        *type = visit(watch, path->str, is_last ? how : TOUCH_PROBE, &target);
        if (target && (follow || *rest)) {
            g_string_truncate(path, *target == '/' ? 0 : parent);
            g_autofree char *earlier = expanded;
            rest = expanded = g_strconcat(target, rest, NULL);
            watch->has_gaps |= is_out_of_sight(expanded);
            if (++links > MAX_LINKS)
                return NULL;
        } else if (!is_last && *type != S_IFDIR) {
            return NULL;
        }
    }
    return g_strdup(path->len ? path->str : "/");
}

/* The kernel itself opens a script's interpreter and a program's loader. */
static void note_run(JobWatch *watch, const char *spelled, int depth)
{
    mode_t type;
    struct stat status;
    g_autofree char *path = resolve(watch, spelled, true, TOUCH_READ | TOUCH_DATE, &type);
    bool is_systems = path && system_uses_covers(watch->system, path);
    if (!path || type != S_IFREG || (is_systems && !g_hash_table_insert(watch->programs, g_strdup(path), NULL)))
        return;
    g_autofree char *own = is_systems ? NULL : in_workspace(path);
    auto_fd int fd = is_systems ? system_uses_open(watch->system, path)
                     : own      ? fs_open_file_inside(watch->workspace, own, &status, NULL)
                                : -1;
    g_autofree char *interpreter = fd < 0 ? NULL : interpreter_of(fd);
    if (interpreter && *interpreter == '/' && depth < MAX_INTERPRETERS)
        note_run(watch, interpreter, depth + 1);
    else if (interpreter)
        watch->has_gaps = true;
}

/* A folder that moves, goes or is replaced takes with it, or depends on, all that it holds. */
static void note_path(JobWatch *watch, const char *spelled, bool follow, AccessKind kind)
{
    mode_t type;
    bool reads = kind == ACCESS_READ || kind == ACCESS_LIST || kind == ACCESS_UPDATE || kind == ACCESS_HARD_LINK;
    g_autofree char *path = resolve(watch, spelled, follow, TOUCH_PROBE | TOUCH_DATE | (reads ? TOUCH_READ : 0), &type);
    const char *source = path && type == S_IFDIR ? path_below(path, LAYOUT_SRC) : NULL;
    if (source && (kind == ACCESS_LIST || kind == ACCESS_REMOVE || kind == ACCESS_RENAME))
        use(watch, kind == ACCESS_RENAME ? USE_ALL_BELOW : USE_LISTING, source);
}

/* Most of a build's calls are about its own products. They tell nothing, unless a link leads out from among them. So
 * this is about the folder that holds `path`. A toolchain may be mounted below /tmp. */
static bool is_among_products(const JobWatch *watch, const char *path)
{
    if (watch->has_unknown_links || !path_any_holds(WORDS(LAYOUT_BUILD, LAYOUT_PREFIX, "/tmp", UNIT_TMP), path) ||
        strstr(path, "/..") || system_uses_covers(watch->system, path))
        return false;
    g_autofree char *names = g_hash_table_size(watch->link_names) > 0 ? g_strdup(path) : NULL;
    for (char *name = names, *end; name && (end = strchr(name, '/')); name = end + 1) {
        *end = '\0';
        if (g_hash_table_contains(watch->link_names, name))
            return false;
    }
    return true;
}

/* Keeps track of the job's links. Says whether the access may concern more than its products. */
static bool may_lead_out(JobWatch *watch, const Access *access, bool names_another)
{
    bool stays = is_among_products(watch, access->path) && (!names_another || is_among_products(watch, access->other));
    bool is_link = g_hash_table_contains(watch->link_names, path_name(access->path));
    if (access->kind == ACCESS_MAKE_LINK || (names_another && is_link))
        g_hash_table_insert(watch->link_names, g_strdup(path_name(names_another ? access->other : access->path)), NULL);
    watch->has_unknown_links |= (names_another && !stays) || g_hash_table_size(watch->link_names) > MAX_USES;
    return !stays || is_link || access->kind == ACCESS_RUN;
}

void job_watch_note(const Access *access, void *context)
{
    JobWatch *watch = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    bool names_another = access->kind == ACCESS_RENAME || access->kind == ACCESS_HARD_LINK;
    watch->has_gaps = watch->has_gaps || access->kind == ACCESS_UNKNOWN || is_out_of_sight(access->path) ||
                      (access->kind == ACCESS_MAKE_LINK && path_below(access->path, "/dev"));
    if (watch->has_gaps || !may_lead_out(watch, access, names_another))
        return;
    if (access->kind == ACCESS_RUN)
        note_run(watch, access->path, 0);
    else
        note_path(watch, access->path, access->follow, access->kind);
    if (names_another)
        note_path(watch, access->other, false, ACCESS_RENAME);
}

void job_watch_read(JobWatch *watch, const char *path)
{
    job_watch_note(&(Access){ACCESS_READ, path, .follow = true}, watch);
}

void job_watch_use(JobWatch *watch, SourceUse kind, const char *path)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    use(watch, kind, path);
}

void job_watch_use_all(JobWatch *watch, const GArray *seen)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    array_each (const Seen, each, seen) {
        g_autofree char *path = each->kind == SEEN_LISTED ? g_strdup(each->folder) : seen_path(each);
        const char *source = path_below(path, LAYOUT_SRC);
        /* Only what is absent can have a folder without an entry of its own. */
        if (source && seen_is_absent(each->kind))
            for (char *slash = strchr(source, '/'); slash; slash = strchr(slash + 1, '/')) {
                g_autofree char *folder = g_strndup(source, (size_t)(slash - source));
                use(watch, USE_PATH, folder);
            }
        if (source)
            use(watch, each->kind == SEEN_LISTED ? USE_LISTING : USE_PATH, source);
    }
}

bool job_watch_admits(JobWatch *watch, const Record *record)
{
    const Toolchain *toolchain = watch->task->toolchain;
    const UnitToolchain *theirs = record->result->toolchain;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    if (!theirs || !g_str_equal(theirs->identity, toolchain->identity.hex))
        return false;
    if (g_strcmp0(record->result->uncached, "unobserved") != 0)
        return system_uses_adopt(watch->system, record->seen);
    watch->has_gaps = true;
    return toolchain->site->system || g_strcmp0(theirs->stamp, toolchain->stamp.hex) == 0;
}

bool job_watch_is_steady(JobWatch *watch)
{
    if (!machine_has_changed(watch->task))
        return true;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    return !watch->has_gaps && system_uses_are_steady(watch->system);
}

static Digest add_blob(Upload *upload, GBytes *bytes)
{
    Digest digest = digest_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    upload_add_bytes(upload, &digest, bytes);
    return digest;
}

bool job_watch_report(JobWatch *watch, const GPtrArray *listing, const Digest *setup, json_t *result, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    g_autoptr(GPtrArray) sorted = text_sorted_keys(watch->uses);
    GString *text = g_string_new(NULL);
    strv_each (each, sorted->pdata)
        g_string_append_len(text, each, (gssize)strlen(each) + 1);
    g_autoptr(GBytes) uses = g_string_free_to_bytes(text);
    g_autoptr(GBytes) system = watch->task->toolchain->site->system ? NULL : system_uses_encode(watch->system);
    if (watch->has_gaps || g_bytes_get_size(uses) + (system ? g_bytes_get_size(system) : 0) > MAX_FOOTPRINT_SIZE)
        return true;
    g_autoptr(Upload) upload = upload_new();
    Footprint footprint = {add_blob(upload, uses),
                           footprint_of_source(uses, listing, json_object_get(watch->task->request, "settings")),
                           system ? add_blob(upload, system) : (Digest){""}, *setup};
    json_object_set_new(result, "footprint", shape_encode(&footprint_shape, &footprint));
    return transfer_upload(watch->task->api, upload, NULL, error);
}

static bool system_holds(const Task *task, SystemUses *uses, const Digest *digest)
{
    const Worker *worker = task->worker;
    g_autoptr(BlobHold) hold = blob_cache_hold(worker->blobs);
    g_autoptr(GPtrArray) one = text_list_of(WORDS(digest->hex));
    g_autoptr(GBytes) encoded = blob_cache_fetch(worker->blobs, task->api, one, NULL)
                                    ? store_read(worker->store, digest, MAX_FOOTPRINT_SIZE, NULL)
                                    : NULL;
    g_autoptr(GArray) seen =
        encoded ? observation_decode(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded), NULL) : NULL;
    return seen && system_uses_adopt(uses, seen);
}

const char *job_watch_find_earlier(const Task *task, const Digest *setup)
{
    g_autoptr(SystemUses) uses = system_uses_new(task);
    json_each (earlier, json_object_get(task->request, "earlier")) {
        g_autoptr(Footprint) footprint = shape_decode(&footprint_shape, json_object_get(earlier, "footprint"), NULL);
        /* The farm will trust the answer for as long as it has this stamp. */
        if (footprint && digest_equal(&footprint->setup, setup) &&
            (!*footprint->system.hex || system_holds(task, uses, &footprint->system)) && !machine_has_changed(task))
            return json_text(earlier, "action");
    }
    return NULL;
}
