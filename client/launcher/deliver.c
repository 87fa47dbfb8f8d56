#include "client/launcher/deliver.h"

#include "client/launcher/cuda_copy.h"
#include "client/launcher/depfile.h"
#include "client/launcher/toolchains.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NANOSECONDS 1000000000

typedef struct {
    WriteKind kind;
    char *path;           /* on this machine */
    const Output *output; /* of a file or a link */
    mode_t mode;          /* with its type, where the command is exact; or 0 */
    char *temporary;      /* a file's new contents, beside it */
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
    if (change->temporary)
        unlink(change->temporary);
    g_free(change->temporary);
    g_free(change->path);
}

static void delivery_clear(Delivery *delivery)
{
    g_array_unref(delivery->changes);
    g_free(delivery->stamp);
    fd_close(&delivery->top);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Delivery, delivery_clear)

static bool has_contents(const Delivery *delivery, const char *path, const Output *output)
{
    struct stat status;
    Digest digest;
    return policy_may_send(delivery->launch->policy, path) && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (bool)(status.st_mode & S_IXUSR) == output->executable &&
           digest_memo_get(delivery->launch->memo, AT_FDCWD, path, &status, &digest, NULL) &&
           digest_equal(&digest, &output->sha256);
}

static bool plan_change(Delivery *delivery, const char *name, Change change, GError **error)
{
    change.path = path_join("/", name);
    g_array_append_val(delivery->changes, change);
    return policy_may_write(delivery->launch->policy, change.path, change.kind,
                            change.output ? change.output->link : NULL) ||
           (change.kind == WRITE_FILE && has_contents(delivery, change.path, change.output)) ||
           fail(error, FARM_ERROR_FORBIDDEN,
                "refusing to %s '%s' for the farm: the command does not name it as an output",
                change.kind == WRITE_REMOVAL ? "remove" : "write", change.path);
}

static bool plan(Delivery *delivery, const UnitResult *result, GError **error)
{
    const Invocation *invocation = delivery->launch->invocation;
    /* A folder that is there already is no compiler's to change. */
    GHashTable *modes = invocation->mode->is_compiler ? NULL : result->folder_modes;
    strv_each (name, result->folders) {
        const char *octal = modes ? g_hash_table_lookup(modes, name) : NULL;
        mode_t mode = octal ? S_IFDIR | (mode_t)g_ascii_strtoull(octal, NULL, 8) : 0;
        if (!plan_change(delivery, name, (Change){WRITE_FOLDER, .mode = mode}, error))
            return false;
    }
    list_each (const Output, output, result->outputs) {
        Change change = {output->link ? WRITE_LINK : WRITE_FILE, NULL, output,
                         invocation->exact && !output->link ? (mode_t)output->mode : 0};
        if (!plan_change(delivery, output->path, change, error))
            return false;
    }
    strv_each (name, result->removed)
        if (!plan_change(delivery, name, (Change){WRITE_REMOVAL}, error))
            return false;
    return true;
}

/* Reads a blob as text that names paths: a list of dependencies, or messages. */
static GString *read_text(const Delivery *delivery, const Digest *digest, bool is_depfile, GError **error)
{
    if (!*digest->hex)
        return g_string_new(NULL);
    g_autoptr(GBytes) bytes = store_read(delivery->store, digest, GIB, error);
    if (!bytes)
        return NULL;
    store_touch(delivery->store, digest);
    if (is_depfile && g_bytes_get_size(bytes) > 0 &&
        !memchr(g_bytes_get_data(bytes, NULL), '\0', g_bytes_get_size(bytes)))
        return depfile_adapt(bytes, delivery->stamp);
    return g_string_new_len(g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
}

static bool needs_adapting(const Delivery *delivery, const char *path)
{
    const Launch *launch = delivery->launch;
    return delivery->stamp && depfile_is(launch->invocation->line, launch->names, path);
}

static bool write_contents(const Delivery *delivery, const Change *change, int fd, GError **error)
{
    const Digest *digest = &change->output->sha256;
    if (needs_adapting(delivery, change->path)) {
        g_autoptr(GString) text = read_text(delivery, digest, true, error);
        return text && fs_write_all(fd, text->str, text->len, change->path, error);
    }
    store_touch(delivery->store, digest);
    return store_copy_to(delivery->store, digest, fd, change->path, error);
}

/* Where the command left the mode to the umask, a default ACL decides here as it would have. */
static bool has_chosen_mode(const Delivery *delivery, const Change *change, mode_t asked)
{
    return change->mode && (change->mode & ACCESSPERMS) != (asked & delivery->launch->command->new_mode);
}

static bool is_in_place(const Change *change)
{
    return change->mode && change->output && change->output->in_place;
}

static bool need_exact(const Change *change, GError **error)
{
    return fail(error, FARM_ERROR_CONFLICT, "'%s' is not like a new file", change->path);
}

/* Then nobody can tell whether the old file was replaced, or written into. */
static bool is_like_new(const struct stat *old, int fd)
{
    struct stat new;
    return fd >= 0 && fstat(fd, &new) == 0 && old->st_nlink == 1 && old->st_mode == new.st_mode &&
           old->st_uid == new.st_uid && old->st_gid == new.st_gid;
}

static bool write_beside(const Delivery *delivery, Change *change, int parent, GError **error)
{
    struct stat old;
    bool is_unobserved = !delivery->launch->invocation->exact &&
                         fstatat(parent, path_name(change->path), &old, AT_SYMLINK_NOFOLLOW) == 0;
    g_autofree char *folder = g_path_get_dirname(change->path);
    g_autofree char *random = text_random_hex(8);
    change->temporary = g_strconcat(folder, "/.accelfarm-", random, NULL);
    mode_t asked = change->output->executable ? 0777 : 0666;
    bool chosen = has_chosen_mode(delivery, change, asked);
    auto_fd int fd = openat(parent, path_name(change->temporary), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            chosen || change->output->private ? asked & S_IRWXU : asked);
    if (is_unobserved && !is_like_new(&old, fd))
        return need_exact(change, error);
    if (fd < 0 || (chosen && fchmod(fd, change->mode & ACCESSPERMS) < 0 && errno != EPERM))
        return fail_errno(error, "cannot write '%s'", change->path);
    return write_contents(delivery, change, fd, error);
}

static bool make_folder(const Delivery *delivery, Change *change, int parent, GError **error)
{
    struct stat old;
    const char *name = path_name(change->path);
    bool chosen = has_chosen_mode(delivery, change, 0777) || change->mode & (S_ISGID | S_ISVTX);
    if (mkdirat(parent, name, chosen ? 0700 : 0777) == 0) {
        change->mode = chosen ? change->mode : 0;
        return true;
    }
    if (errno != EEXIST || fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot create '%s'", change->path);
    if (S_ISDIR(old.st_mode) && change->mode)
        fchmodat(parent, name, old.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW);
    return S_ISDIR(old.st_mode) || delivery->launch->invocation->exact || need_exact(change, error);
}

static bool prepare(const Delivery *delivery, Change *change, GError **error)
{
    if (change->kind == WRITE_REMOVAL)
        return true;
    auto_fd int parent = fs_open_parent_inside(delivery->top, change->path + 1, false, error);
    if (parent < 0)
        return false;
    if (change->kind != WRITE_FILE)
        return change->kind == WRITE_LINK || make_folder(delivery, change, parent, error);
    return is_in_place(change) ? store_check(delivery->store, &change->output->sha256, error)
                               : write_beside(delivery, change, parent, error);
}

/* The file keeps its other names and its owner. The run had its mode, and so has made it writable if need be. */
static bool write_in_place(const Delivery *delivery, const Change *change, int parent, GError **error)
{
    const char *name = path_name(change->path);
    struct stat old = {0};
    if (fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && !(old.st_mode & S_IWUSR))
        fchmodat(parent, name, old.st_mode | S_IWUSR, AT_SYMLINK_NOFOLLOW);
    auto_fd int fd = openat(parent, name, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || (fchmod(fd, change->mode & ACCESSPERMS) < 0 && errno != EPERM))
        return fail_errno(error, "cannot write '%s'", change->path);
    /* Setuid and its kin do not travel. They stay where the rest of the mode did. */
    return write_contents(delivery, change, fd, error) &&
           ((old.st_mode ^ change->mode) & ACCESSPERMS || fchmod(fd, old.st_mode) == 0 || errno == EPERM);
}

static bool commit(const Delivery *delivery, Change *change, GError **error)
{
    const char *name = path_name(change->path);
    auto_fd int parent = fs_open_parent_inside(delivery->top, change->path + 1, false, NULL);
    if (is_in_place(change))
        return write_in_place(delivery, change, parent, error);
    const char *target = change->output ? change->output->link : NULL;
    /* ext4 flushes a file that is renamed over another, which would take longer than all the rest of a hit. */
    if (change->kind != WRITE_FOLDER && unlinkat(parent, name, 0) < 0 && change->kind == WRITE_REMOVAL)
        unlinkat(parent, name, AT_REMOVEDIR);
    if (target ? symlinkat(target, parent, name) < 0
               : change->temporary && renameat(parent, path_name(change->temporary), parent, name) < 0)
        return fail_errno(error, "cannot write '%s'", change->path);
    g_clear_pointer(&change->temporary, g_free);
    return true;
}

/* What needs the files to be there: a folder's mode, which may forbid writing, times and hard links. */
static void finish(const Delivery *delivery, const Change *change)
{
    if (change->kind == WRITE_FOLDER && change->mode)
        fchmodat(AT_FDCWD, change->path, change->mode & ALLPERMS & ~S_ISUID, AT_SYMLINK_NOFOLLOW);
    int64_t time = change->kind == WRITE_FILE && change->mode ? change->output->modified : 0;
    if (time)
        utimensat(AT_FDCWD, change->path,
                  (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {time / NANOSECONDS, time % NANOSECONDS}},
                  AT_SYMLINK_NOFOLLOW);
    if (change->kind != WRITE_FILE || !change->output->same_as)
        return;
    g_autofree char *other = path_join("/", change->output->same_as);
    g_autofree char *real = fs_real_path(other);
    g_autofree char *temporary = g_strconcat(change->path, ".accelfarm-link", NULL);
    if (g_strcmp0(real, other) == 0 && has_contents(delivery, other, change->output) && link(other, temporary) == 0) {
        rename(temporary, change->path);
        unlink(temporary);
    }
}

static bool write_files(Delivery *delivery, GError **error)
{
    GArray *changes = delivery->changes;
    for (int pass = 0; pass < 2; pass++) {
        for (unsigned i = 0; i < changes->len; i++) {
            g_autoptr(GError) cause = NULL;
            if ((pass ? commit : prepare)(delivery, &g_array_index(changes, Change, i), &cause))
                continue;
            bool may_try_again =
                pass == 0 && (error_is(cause, FARM_ERROR_NOT_FOUND) || error_is(cause, FARM_ERROR_CORRUPT) ||
                              error_is(cause, FARM_ERROR_CONFLICT));
            return may_try_again ? fail_with(error, &cause) : fail_as(error, FARM_ERROR_INVALID, &cause);
        }
    }
    for (unsigned i = changes->len; i > 0; i--)
        finish(delivery, &g_array_index(changes, Change, i - 1));
    return true;
}

/* The farm calls a tool by its path, and binutils begin each message with what they were called. */
static void adapt_messages(const Invocation *invocation, GString *messages)
{
    if (messages->len == 0 || !invocation->local || !g_str_equal(invocation->argv[0], invocation->tool))
        return;
    g_autofree char *called = g_strconcat("\n", invocation->local, ":", NULL);
    g_autofree char *typed = g_strconcat("\n", invocation->tool, ":", NULL);
    g_string_replace(g_string_prepend_c(messages, '\n'), called, typed, 0);
    g_string_erase(messages, 0, 1);
}

bool deliver(const Launch *launch, const Record *record, GError **error)
{
    const Invocation *invocation = launch->invocation;
    g_auto(Delivery) delivery = {launch, local_cache_store(launch->cache), open("/", O_PATH | O_CLOEXEC),
                                 invocation->mode->stamps_depfiles ? toolchains_stamp_file(launch) : NULL,
                                 g_array_new(false, false, sizeof(Change))};
    g_array_set_clear_func(delivery.changes, change_clear);
    g_autoptr(GString) out = plan(&delivery, record->result, error) ? read_text(&delivery, &record->result->streams[0],
                                                                                needs_adapting(&delivery, NULL), error)
                                                                    : NULL;
    g_autoptr(GString) err = out ? read_text(&delivery, &record->result->streams[1], false, error) : NULL;
    if (!err || !cuda_copy_substitute(launch, err, error) || !write_files(&delivery, error))
        return false;

    store_touch(delivery.store, &record->digest);
    adapt_messages(invocation, err);
    fs_write_all(STDERR_FILENO, err->str, err->len, "stderr", NULL);
    g_autoptr(GError) cause = NULL;
    return fs_write_all(STDOUT_FILENO, out->str, out->len, "stdout", &cause) ||
           fail_as(error, FARM_ERROR_INVALID, &cause);
}
