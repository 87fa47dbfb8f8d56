#include "client/launcher/purges.h"

#include "client/launcher/remote.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"

#define FRESH_TIME (8 * G_TIME_SPAN_SECOND)

static bool is_fresh(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && ABS(g_get_real_time() - fs_nanoseconds(status.st_mtim) / 1000) < FRESH_TIME;
}

/* Gives the answer that holds from now on. */
static GBytes *ask(Launch *launch, const char *path, GBytes *remembered)
{
    g_autoptr(GError) cause = NULL;
    GBytes *last = remote_call(launch, &(ApiCall){"GET", "/v1/purge", .impatient = true}, &cause);
    /* A key that leaked is revoked before its results are purged, and a farm that is not away may have purged any. */
    if (cause && !error_is(cause, FARM_ERROR_UNREACHABLE))
        return g_bytes_new_take(text_random_hex(8), 16);
    g_clear_error(&launch->away);
    launch->away = g_steal_pointer(&cause);
    last = last ? last : remembered ? g_bytes_ref(remembered) : g_bytes_new(NULL, 0);
    if (remembered || !launch->away)
        temp_file_replace(path, g_bytes_get_data(last, NULL), g_bytes_get_size(last));
    return last;
}

Digest purges_epoch(Launch *launch)
{
    g_autofree char *path = remote_file(launch, "purge");
    bool fresh = is_fresh(path);
    g_autoptr(GBytes) remembered = fs_read_file(AT_FDCWD, path, KIB, NULL);
    bool asks = !(remembered && fresh) && !remote_is_slow_to_fail(launch);
    g_autoptr(GBytes) last = asks ? ask(launch, path, remembered) : g_steal_pointer(&remembered);
    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add_text(hasher, config_digest(launch->config).hex);
    if (last && g_bytes_get_size(last) > 0)
        hasher_add(hasher, g_bytes_get_data(last, NULL), g_bytes_get_size(last));
    return hasher_finish(hasher);
}
