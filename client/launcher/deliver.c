#include "client/launcher/deliver.h"

#include "client/launcher/depfile.h"
#include "client/launcher/toolchains.h"
#include "common/bounds.h"
#include "common/fs.h"
#include "common/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    WriteKind kind;
    char *path;             /* on this machine */
    const json_t *artifact; /* of a file or a link */
    char *staged;           /* a file's new contents, beside it */
    bool is_private;
} Change;

typedef struct {
    const Launch *launch;
    Store *store;
    int top;
    char *stamp;
    GArray *changes;
} Delivery;

static void change_clear(void *data)
{
    Change *change = data;
    if (change->staged)
        unlink(change->staged);
    g_free(change->staged);
    g_free(change->path);
}

static void delivery_clear(Delivery *delivery)
{
    g_array_unref(delivery->changes);
    g_free(delivery->stamp);
    fd_close(&delivery->top);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Delivery, delivery_clear)

static bool is_there_already(const Delivery *delivery, const Change *change)
{
    struct stat status;
    Digest digest;
    return change->kind == WRITE_FILE && policy_may_send(delivery->launch->policy, change->path) &&
           lstat(change->path, &status) == 0 && S_ISREG(status.st_mode) &&
           (bool)(status.st_mode & S_IXUSR) == json_flag(change->artifact, "executable") &&
           digest_memo_get(delivery->launch->memo, AT_FDCWD, change->path, &status, &digest, NULL) &&
           g_str_equal(digest.hex, json_text(change->artifact, "sha256"));
}

static bool plan_change(Delivery *delivery, WriteKind kind, const json_t *name, const json_t *artifact, GError **error)
{
    const Invocation *invocation = delivery->launch->invocation;
    g_autofree char *relative = json_to_bytes(name);
    if (!path_is_inside(relative))
        return fail(error, FARM_ERROR_FORBIDDEN, "the farm's result holds a malformed path");
    g_autofree char *path = path_join("/", relative);
    g_array_append_vals(delivery->changes, &(Change){kind, invocation_to_local(invocation, path), artifact}, 1);
    const Change *change = &g_array_index(delivery->changes, Change, delivery->changes->len - 1);
    g_autofree char *target = json_to_bytes(json_object_get(artifact, "link"));
    const char *within = path_below(change->path, invocation->directory);
    bool leads_out = target && invocation->mode == MODE_RUN && !(within && path_link_is_inside(within, target));
    return (!leads_out &&
            (policy_may_write(delivery->launch->policy, change->path, kind) || is_there_already(delivery, change))) ||
           fail(error, FARM_ERROR_FORBIDDEN,
                "refusing to %s '%s' for the farm: the command does not name it as an output",
                kind == WRITE_REMOVAL ? "remove" : "write", change->path);
}

static bool plan(Delivery *delivery, const json_t *result, GError **error)
{
    json_each (name, json_object_get(result, "folders"))
        if (!plan_change(delivery, WRITE_FOLDER, name, NULL, error))
            return false;
    json_each (output, json_object_get(result, "outputs"))
        if (!plan_change(delivery, json_text(output, "link") ? WRITE_LINK : WRITE_FILE, json_object_get(output, "path"),
                         output, error))
            return false;
    json_each (name, json_object_get(result, "removed"))
        if (!plan_change(delivery, WRITE_REMOVAL, name, NULL, error))
            return false;
    return true;
}

/* The sandbox does not know which inputs are private. One that the command has copied or moved stays so. */
static void mark_private(Delivery *delivery, const Record *record)
{
    const Invocation *invocation = delivery->launch->invocation;
    g_autoptr(GHashTable) digests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; invocation->mode == MODE_RUN && i < record->seen->len; i++) {
        const Seen *seen = &g_array_index(record->seen, Seen, i);
        g_autofree char *path = seen_is_read(seen->kind) && !seen->toolchain ? seen_path(seen) : NULL;
        g_autofree char *local = path ? invocation_to_local(invocation, path) : NULL;
        struct stat status;
        if (local && stat(local, &status) == 0 && status.st_size > 0 && !(status.st_mode & (S_IRWXG | S_IRWXO)))
            g_hash_table_add(digests, g_strndup(seen->value, DIGEST_LENGTH));
    }
    for (unsigned i = 0; i < delivery->changes->len; i++) {
        Change *change = &g_array_index(delivery->changes, Change, i);
        change->is_private = json_flag(change->artifact, "private") ||
                             g_hash_table_contains(digests, json_text_or(change->artifact, "sha256", ""));
    }
}

/* Reads a blob as text that names paths: a list of dependencies, or messages. */
static GString *read_text(const Delivery *delivery, const char *hex, bool is_depfile, GError **error)
{
    const Invocation *invocation = delivery->launch->invocation;
    Digest digest;
    if (!digest_parse(hex, &digest))
        return g_string_new(NULL);
    g_autoptr(GBytes) bytes = store_read(delivery->store, &digest, GIB, error);
    if (!bytes)
        return NULL;
    store_touch(delivery->store, &digest);
    if (is_depfile && (delivery->stamp || invocation->root))
        return depfile_adapt(invocation, bytes, delivery->stamp);
    return g_string_new_len(g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

/* Of a mode, only "may be run" and "private" travel. A file that is replaced keeps the rest. */
static bool set_mode(const Change *change, int parent, int fd)
{
    struct stat old;
    if (fstatat(parent, path_name(change->path), &old, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(old.st_mode))
        return true;
    mode_t run = old.st_mode & S_IXUSR ? old.st_mode & 0111 : (old.st_mode & 0444) >> 2;
    mode_t mode = (old.st_mode & 0666) | (json_flag(change->artifact, "executable") ? run | S_IXUSR : 0);
    return fchmod(fd, change->is_private ? mode & S_IRWXU : mode) == 0 || errno == EPERM;
}

static bool stage_file(const Delivery *delivery, Change *change, int parent, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(change->path);
    g_autofree char *random = text_random_hex(8);
    change->staged = g_strconcat(folder, "/.accelfarm-", random, NULL);
    auto_fd int fd =
        openat(parent, path_name(change->staged), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               (json_flag(change->artifact, "executable") ? 0777 : 0666) & (change->is_private ? 0700 : 0777));
    if (fd < 0 || !set_mode(change, parent, fd))
        return fail_errno(error, "cannot write '%s'", change->path);
    const char *hex = json_text(change->artifact, "sha256");
    if (depfile_is(delivery->launch->invocation, change->path)) {
        g_autoptr(GString) text = read_text(delivery, hex, true, error);
        return text && fs_write_all(fd, text->str, text->len, change->path, error);
    }
    Digest digest;
    digest_parse(hex, &digest);
    store_touch(delivery->store, &digest);
    return store_copy_to(delivery->store, &digest, fd, change->path, error);
}

static bool prepare(const Delivery *delivery, Change *change, GError **error)
{
    if (change->kind == WRITE_REMOVAL)
        return true;
    auto_fd int parent = fs_open_parent_inside(delivery->top, change->path + 1, false, error);
    if (parent < 0)
        return false;
    if (change->kind == WRITE_FOLDER)
        return mkdirat(parent, path_name(change->path), 0777) == 0 || errno == EEXIST ||
               fail_errno(error, "cannot create '%s'", change->path);
    return change->kind == WRITE_LINK || stage_file(delivery, change, parent, error);
}

static bool commit(const Delivery *delivery, Change *change, GError **error)
{
    const char *name = path_name(change->path);
    auto_fd int parent = fs_open_parent_inside(delivery->top, change->path + 1, false, NULL);
    g_autofree char *target = json_to_bytes(json_object_get(change->artifact, "link"));
    /* ext4 flushes a file that is renamed over another, which would take longer than all the rest of a hit. */
    if (change->kind != WRITE_FOLDER && unlinkat(parent, name, 0) < 0 && change->kind == WRITE_REMOVAL)
        unlinkat(parent, name, AT_REMOVEDIR);
    if (target ? symlinkat(target, parent, name) < 0
               : change->staged && renameat(parent, path_name(change->staged), parent, name) < 0)
        return fail_errno(error, "cannot write '%s'", change->path);
    g_clear_pointer(&change->staged, g_free);
    return true;
}

bool deliver(const Launch *launch, const Record *record, GError **error)
{
    const Invocation *invocation = launch->invocation;
    g_auto(Delivery) delivery = {launch, local_cache_store(launch->cache), open("/", O_PATH | O_CLOEXEC),
                                 invocation->mode == MODE_FARM_COMPILER ? toolchains_stamp_file(launch) : NULL,
                                 g_array_new(false, false, sizeof(Change))};
    g_array_set_clear_func(delivery.changes, change_clear);
    g_autoptr(GString) out =
        plan(&delivery, record->result, error)
            ? read_text(&delivery, json_text(record->result, "stdout"), depfile_is(invocation, NULL), error)
            : NULL;
    g_autoptr(GString) err = out ? read_text(&delivery, json_text(record->result, "stderr"), false, error) : NULL;
    if (!err)
        return false;
    mark_private(&delivery, record);
    for (int pass = 0; pass < 2; pass++)
        for (unsigned i = 0; i < delivery.changes->len; i++)
            if (!(pass ? commit : prepare)(&delivery, &g_array_index(delivery.changes, Change, i), error))
                return false;

    store_touch(delivery.store, &record->digest);
    if (invocation->root)
        g_string_replace(err, UNIT_ROOT, invocation->root, 0);
    fs_write_all(STDERR_FILENO, err->str, err->len, "stderr", NULL);
    return fs_write_all(STDOUT_FILENO, out->str, out->len, "stdout", error);
}
