/* Builds a cache key from the files that decide what an entry holds. */
#include "client/commands/commands.h"

#include "client/cache/walk.h"
#include "common/base/path.h"
#include "common/content/cache_key.h"

#include <string.h>

typedef struct {
    const char *pattern;
    json_t *digests; /* by path */
    bool matched;
} Search;

static bool add_if_matching(const Found *found, void *context, GError **error)
{
    Search *search = context;
    struct stat status;
    if (!path_matches(search->pattern, found->path) || fstatat(found->parent, path_name(found->path), &status, 0) < 0 ||
        !S_ISREG(status.st_mode))
        return true;
    auto_fd int fd = openat(found->parent, path_name(found->path), O_RDONLY | O_CLOEXEC);
    Digest digest;
    if (fd < 0)
        return fail_errno(error, "cannot read '%s'", found->path);
    if (!digest_of_fd(fd, found->path, &digest, error))
        return false;
    g_autoptr(json_t) path = json_from_bytes(found->path);
    json_object_set_new(search->digests, json_string_value(path), json_string(digest.hex));
    search->matched = true;
    return true;
}

/* The part before the first name with a wildcard. */
static char *fixed_start(const char *pattern)
{
    size_t length = strcspn(pattern, "*?[\\");
    while (pattern[length] && length > 0 && pattern[length] != '/')
        length--;
    return g_strndup(pattern, length);
}

static bool add_matches(Root *root, const char *pattern, json_t *digests, GError **error)
{
    g_autofree char *start = fixed_start(pattern);
    g_autoptr(GError) cause = NULL;
    Search search = {pattern, digests};
    root_follow(root, start);
    if (!walk_below(root, start, add_if_matching, &search, &cause) &&
        (search.matched || !error_is(cause, FARM_ERROR_NOT_FOUND)))
        return fail_as(error, FARM_ERROR_INVALID, &cause);
    return search.matched || fail(error, FARM_ERROR_INVALID, "no file matches '%s'", pattern);
}

/* Of the paths and contents of the matching files. A pattern that matches none would give a key that never changes. */
static bool fingerprint_files(const char *folder, Words patterns, Digest *digest, GError **error)
{
    int fd = fs_open_folder(AT_FDCWD, folder, error);
    if (fd < 0)
        return false;
    g_autoptr(Root) root = root_new(fd);
    g_autoptr(json_t) digests = json_object();
    strv_each (given, patterns) {
        g_autofree char *pattern = walk_relative(folder, given, error);
        if (!pattern || !add_matches(root, pattern, digests, error))
            return false;
    }
    *digest = json_canonical_digest(digests);
    return true;
}

bool command_cache_key(Cli *cli, GError **error)
{
    g_autofree char *folder = NULL;
    const GOptionEntry entries[] = {FOLDER_OPTION(&folder), {0}};
    Digest digest;
    if (!cli_parse(cli, entries, 2, UINT_MAX, error) ||
        !fingerprint_files(folder ? folder : ".", (Words)cli->arguments + 2, &digest, error))
        return false;
    g_autofree char *key = g_strdup_printf("%s%.32s", cli->arguments[1], digest.hex);
    g_autoptr(json_t) result = cache_key_check(key, error) ? json_pack("{ss}", "key", key) : NULL;
    if (!cli_report_json(cli, result))
        puts(key);
    return result;
}
