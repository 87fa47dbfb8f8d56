#include "client/launcher/old_inputs.h"

#include "client/launcher/stand_ins.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/compilers/file_kind.h"

#include <string.h>

#define MAX_SIZE (16 * MIB)

/* Sets `*digest`. One whose time or mode has mattered has more than that for its value. */
static bool is_plain_code(const Seen *seen, Digest *digest)
{
    return seen_is_input(seen) && (file_is_header(seen->name) || file_is_source(seen->name)) &&
           digest_parse(seen->value, digest);
}

void old_inputs_keep(Launch *launch, const Record *record)
{
    Digest digest;
    array_each (const Seen, seen, record->seen) {
        if (!is_plain_code(seen, &digest) || store_touch(local_cache_store(launch->cache), &digest))
            continue;
        g_autofree char *path = seen_path(seen);
        g_autoptr(GBytes) contents = fs_read_file(AT_FDCWD, path, MAX_SIZE, NULL);
        if (contents)
            local_cache_put(launch->cache, contents, &digest);
    }
}

static bool is_still_a_file(const Seen *seen)
{
    g_autofree char *path = seen_path(seen), *real = fs_real_path(path);
    return g_strcmp0(real, path) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

GBytes *old_inputs_read(const Launch *launch, const Seen *seen)
{
    Digest digest;
    return is_plain_code(seen, &digest) && is_still_a_file(seen)
               ? store_read(local_cache_store(launch->cache), &digest, MAX_SIZE, NULL)
               : NULL;
}

bool old_inputs_find(const Launch *launch, const GArray *differences, GHashTable *files)
{
    array_each (const Seen, seen, differences) {
        Digest digest;
        auto_fd int fd = is_plain_code(seen, &digest) && is_still_a_file(seen)
                             ? store_open_checked(local_cache_store(launch->cache), launch->memo, &digest)
                             : -1;
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
        char *blob = fs_read_link(AT_FDCWD, link, NULL);
        if (!blob)
            return false;
        g_hash_table_insert(files, seen_path(seen), blob);
    }
    return true;
}

/* A cache folder may serve a machine and its containers, and settings last until the next boot. */
bool old_inputs_can_be_shown(Launch *launch)
{
    g_autofree char *boot = NULL;
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL);
    g_autofree char *question = g_strconcat("stand-ins ", g_get_host_name(), boot, NULL);
    Digest key = digest_of(question, strlen(question)), answer;
    if (!local_cache_recall(launch->cache, &key, &answer)) {
        answer = stand_ins_are_allowed() ? key : digest_of("", 0);
        local_cache_keep(launch->cache, &key, &answer);
    }
    return digest_equal(&answer, &key);
}
