#include "client/folder/ignore.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <git2.h>
#include <git2/sys/repository.h>
#include <string.h>
#include <sys/wait.h>

struct Ignore {
    git_repository *rules;
    char *root;
    char *prefix;        /* the folder, from the root */
    GHashTable *tracked; /* files and their folders */
    GStringChunk *names;
};

static char *find_checkout(const char *folder)
{
    g_autofree char *root = g_strdup(folder);
    for (;;) {
        g_autofree char *marker = path_join(root, ".git");
        if (g_file_test(marker, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&root);
        if (g_str_equal(root, "/"))
            return NULL;
        g_autofree char *child = root;
        root = g_path_get_dirname(child);
    }
}

/* libgit2 cannot open every real repository, such as one that uses SHA-256 or belongs to another user.
 * Its ignore rules need only a work tree, so it gets a repository that is nothing else. */
static bool open_rules(Ignore *ignore, GError **error)
{
    git_odb *objects = NULL;
    bool opened = git_odb_new(&objects) == 0 && git_repository_wrap_odb(&ignore->rules, objects) == 0 &&
                  git_repository_set_workdir(ignore->rules, ignore->root, 0) == 0;
    git_odb_free(objects);
    g_autofree char *exclude_path = path_join(ignore->root, ".git/info/exclude");
    g_autofree char *exclude = NULL;
    if (opened && g_file_get_contents(exclude_path, &exclude, NULL, NULL))
        opened = git_ignore_add_rule(ignore->rules, exclude) == 0;
    return opened || fail(error, FARM_ERROR_SYSTEM, "cannot read the ignore rules of '%s': %s", ignore->root,
                          git_error_last() ? git_error_last()->message : "");
}

/* Only git itself reads every kind of index. With fsmonitor off, it runs nothing that the repository names. */
static GBytes *list_tracked(const char *root, const char *prefix)
{
    auto_fd int output = -1;
    GPid git;
    Words argv = WORDS("git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "--literal-pathspecs", "-C", root,
                       "ls-files", "-z", "--", *prefix ? prefix : NULL);
    if (!g_spawn_async_with_pipes(NULL, (char **)argv, NULL,
                                  G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                                  NULL, &git, NULL, &output, NULL, NULL))
        return g_bytes_new_static("", 0);
    GBytes *list = fs_read_fd(output, "git's output", INT64_MAX, NULL);
    waitpid(git, NULL, 0);
    return list ? list : g_bytes_new_static("", 0);
}

static void read_tracked(Ignore *ignore)
{
    g_autoptr(GBytes) list = list_tracked(ignore->root, ignore->prefix);
    size_t size;
    const char *names = g_bytes_get_data(list, &size);
    for (size_t at = 0; at < size; at += strlen(names + at) + 1) {
        g_autofree char *name = g_strdup(names + at);
        for (char *end = name + strlen(name); end; end = strrchr(name, '/')) {
            *end = '\0';
            if (g_hash_table_contains(ignore->tracked, name))
                break;
            g_hash_table_add(ignore->tracked, g_string_chunk_insert(ignore->names, name));
        }
    }
}

static Ignore *open_at(const char *root, const char *folder, bool is_checkout, GError **error)
{
    git_libgit2_init();
    g_autoptr(Ignore) ignore = g_new(Ignore, 1);
    *ignore = (Ignore){NULL, g_strdup(root), g_strdup(path_below(folder, root)),
                       g_hash_table_new(g_str_hash, g_str_equal), g_string_chunk_new(4096)};
    if (is_checkout)
        read_tracked(ignore);
    return open_rules(ignore, error) ? g_steal_pointer(&ignore) : NULL;
}

Ignore *ignore_open(const char *folder, GError **error)
{
    g_autofree char *root = find_checkout(folder);
    g_autoptr(Ignore) ignore = open_at(root ? root : folder, folder, root, error);
    /* A folder that the checkout around it ignores is no part of that checkout. */
    if (ignore && *ignore->prefix && ignore_applies(ignore, "", true))
        return open_at(folder, folder, false, error);
    return g_steal_pointer(&ignore);
}

void ignore_free(Ignore *ignore)
{
    git_repository_free(ignore->rules);
    g_hash_table_unref(ignore->tracked);
    g_string_chunk_free(ignore->names);
    g_free(ignore->root);
    g_free(ignore->prefix);
    g_free(ignore);
}

bool ignore_applies(Ignore *ignore, const char *path, bool is_folder)
{
    g_autofree char *from_root = path_join(ignore->prefix, path);
    /* libgit2 looks at the rules of every folder above a path again, which takes far longer than this. */
    if (g_hash_table_contains(ignore->tracked, from_root))
        return false;
    g_autofree char *asked = g_strconcat(from_root, is_folder ? "/" : "", NULL);
    int ignored = 0;
    return git_ignore_path_is_ignored(&ignored, ignore->rules, asked) == 0 && ignored;
}
