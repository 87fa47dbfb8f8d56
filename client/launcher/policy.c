#include "client/launcher/policy.h"

#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

struct Policy {
    const Invocation *invocation;
    const GPtrArray *names;
    char *home;
    GPtrArray *projects;
    GPtrArray *named; /* files and folders that exist */
    GPtrArray *output_folders;
    GPtrArray *secrets;
    GPtrArray *linked; /* files and folders, of which only headers may go */
};

/* Naming one of these, as "-ccbin /usr/bin/g++" or "--sysroot=/" does, gives away nothing and replaces nothing. */
static bool is_system(const char *path)
{
    return path_any_holds(WORDS("/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/lib/gcc", "/usr/lib/gcc-cross", "/etc",
                                "/proc", "/sys"),
                          path) ||
           g_strv_contains(WORDS("/", "/usr", "/usr/lib", "/usr/local", "/dev", "/var"), path);
}

static bool holds_any(const char *folder, Words names)
{
    strv_each (name, names) {
        g_autofree char *path = path_join(folder, name);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

/* The checkout around a folder; or else the topmost folder above it that has build files, within two steps of the last.
 */
char *policy_find_project(const Policy *policy, const char *start)
{
    g_autofree char *best = g_strdup(start);
    g_autofree char *folder = g_strdup(start);
    for (int gap = 0; !path_below(policy->home, folder) && !is_system(folder) && !g_str_equal(folder, "/tmp"); gap++) {
        if (holds_any(folder, WORDS(".git")))
            return g_steal_pointer(&folder);
        if (gap <= 2 &&
            holds_any(folder, WORDS("CMakeLists.txt", "Makefile", "meson.build", "configure", "accelfarm.json"))) {
            g_free(best);
            best = g_strdup(folder);
            gap = 0;
        }
        g_autofree char *child = folder;
        folder = g_path_get_dirname(child);
    }
    return g_steal_pointer(&best);
}

static void add_project(Policy *policy, const char *folder)
{
    if (is_system(folder) || (path_any_holds(text_list_words(policy->projects), folder) &&
                              !path_below(policy->home, policy->projects->pdata[0])))
        return;
    g_autofree char *project =
        policy->invocation->mode->reach == REACH_FOLDER ? g_strdup(folder) : policy_find_project(policy, folder);
    text_list_add_once(policy->projects, project);
}

static void add_name(Policy *policy, const Name *name)
{
    g_autofree char *folder = g_path_get_dirname(name->physical);
    if (name->is_output)
        text_list_add_once(policy->output_folders, S_ISDIR(name->type) ? name->physical : folder);
    if (name->type && (!name->is_output || name->means & MEANS_CACHE_FOLDER) && !is_system(name->physical))
        g_ptr_array_add(policy->named, g_strdup(name->physical));
    if (!name->is_operand || !S_ISREG(name->type) || !file_is_source(name->physical))
        return;
    /* A source in one of the project's hidden folders needs the headers beside it. */
    if (strstr(folder, "/.") && path_any_holds(text_list_words(policy->projects), folder))
        text_list_add_once(policy->named, folder);
    add_project(policy, folder);
}

Policy *policy_new(const Invocation *invocation, const GPtrArray *names)
{
    Policy *policy = g_new(Policy, 1);
    char *home = fs_real_path(g_get_home_dir());
    *policy = (Policy){invocation,      names,           home ? home : g_strdup("/"),
                       text_list_new(), text_list_new(), text_list_new(),
                       text_list_new(), text_list_new()};
    if (invocation->project && invocation->mode->reach == REACH_PROJECT)
        text_list_add_once(policy->projects, invocation->project);
    add_project(policy, invocation->directory);
    list_each (const Name, name, names)
        add_name(policy, name);

    g_autofree char *settings = folders_settings();
    g_autofree char *state = folders_state();
    g_autofree char *cache = folders_cache();
    strv_each (secret, WORDS(settings, state, cache, g_getenv("ACCELFARM_CONFIG"))) {
        char *real = fs_real_path(secret);
        if (real)
            g_ptr_array_add(policy->secrets, real);
    }
    return policy;
}

void policy_free(Policy *policy)
{
    g_free(policy->home);
    g_ptr_array_unref(policy->projects);
    g_ptr_array_unref(policy->named);
    g_ptr_array_unref(policy->output_folders);
    g_ptr_array_unref(policy->secrets);
    g_ptr_array_unref(policy->linked);
    g_free(policy);
}

static bool names_system_settings(const Policy *policy, const char *path)
{
    if (!path_below(path, "/etc"))
        return false;
    list_each (const Name, name, policy->names)
        if (path_below(path, name->physical) && path_below(name->physical, "/etc"))
            return true;
    return false;
}

bool policy_is_callers(const Policy *policy, const char *path)
{
    return policy->invocation->mode->reach != REACH_ALL &&
           (path_any_holds(text_list_words(policy->projects), path) ||
            path_any_holds(text_list_words(policy->named), path) || g_str_equal(path, UNIT_ZONE) ||
            names_system_settings(policy, path));
}

bool policy_is_beside_outputs(const Policy *policy, const char *path)
{
    strv_each (folder, policy->output_folders->pdata)
        if (path_below(path, folder) && !is_system(folder) && !path_below(policy->home, folder))
            return true;
    return false;
}

void policy_follow_link(Policy *policy, const char *path)
{
    g_autofree char *target = path_any_holds(text_list_words(policy->named), path) ? fs_real_path(path) : NULL;
    if (target && !is_system(target) && !path_below(policy->home, target))
        text_list_add_once(policy->linked, target);
}

bool policy_owns_below(const Policy *policy, const char *path, const char *root)
{
    const GPtrArray *lists[] = {policy->projects, policy->output_folders};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        strv_each (folder, lists[i]->pdata)
            if (path_below(path, folder) && path_below(folder, root) && *path_below(folder, root) && !is_system(folder))
                return true;
    return false;
}

/* What ninja, automake and libtool keep for themselves is no secret, and they cannot work without it. */
static bool is_hidden(const char *relative)
{
    g_auto(GStrv) names = *relative == '.' || strstr(relative, "/.") ? g_strsplit(relative, "/", -1) : NULL;
    strv_each (name, names)
        if (*name == '.' && !g_strv_contains(WORDS(".ninja_log", ".ninja_deps", ".deps", ".libs", ".dirstamp"), name))
            return true;
    return false;
}

static bool is_in_git(const char *path)
{
    return strstr(path, "/.git/") || g_str_has_suffix(path, "/.git");
}

static bool reaches(const Policy *policy, const GPtrArray *folders, const char *path, bool hidden_too)
{
    strv_each (folder, folders->pdata) {
        const char *relative = path_below(path, folder);
        if (!relative || (is_hidden(relative) && !hidden_too))
            continue;
        /* A home folder is no project, though a source may lie in it with its headers. */
        bool takes_in_home =
            path_below(policy->home, folder) && path_below(path, policy->home) && !g_str_equal(policy->home, "/");
        if (!takes_in_home || (g_str_equal(folder, policy->home) && !strchr(relative, '/') && file_is_input(relative)))
            return true;
    }
    return false;
}

static bool may_reach(const Policy *policy, const char *path, bool hidden_too)
{
    return policy->invocation->mode->reach == REACH_ALL || g_str_equal(path, UNIT_ZONE) ||
           reaches(policy, policy->projects, path, hidden_too) || reaches(policy, policy->named, path, hidden_too) ||
           (file_is_header(path) && !is_in_git(path) &&
            (reaches(policy, policy->linked, path, false) || reaches(policy, policy->projects, path, true)));
}

bool policy_is_no_secret(const Policy *policy, const char *path)
{
    return !path_any_holds(text_list_words(policy->secrets), path);
}

bool policy_may_send(const Policy *policy, const char *path)
{
    return may_reach(policy, path, false) && policy_is_no_secret(policy, path);
}

bool policy_may_describe(const Policy *policy, const char *path)
{
    return may_reach(policy, path, !is_in_git(path)) || reaches(policy, policy->output_folders, path, !is_in_git(path));
}

static const char *first_extension(const char *name)
{
    return strchrnul(name + strspn(name, "."), '.');
}

/* A stem that ends with a dash, as -dumpdir's may, is a prefix. */
static bool has_stem(const char *path, const char *other)
{
    const char *name = path_name(path);
    size_t length = (size_t)(first_extension(path_name(other)) - path_name(other));
    return length > 0 && strncmp(name, path_name(other), length) == 0 &&
           (name[length - 1] == '-' || (name[length] && strchr(".-_", name[length])) ||
            (!name[length] && *name != '.'));
}

static bool names_it_as_output(const Policy *policy, const char *path, bool exists)
{
    list_each (const Name, name, policy->names) {
        if (!g_str_equal(name->physical, path))
            continue;
        /* Flags without number name files of their own, such as a linker's map. */
        bool may_be_output = !exists || (!file_is_input(path) && may_reach(policy, path, true));
        if (name->is_output || policy->invocation->line->traits->edits_in_place || may_be_output)
            return true;
    }
    return false;
}

/* Compilers name the files that they write unasked after their source or their output. */
static bool is_side_output(const Policy *policy, const char *path)
{
    const char *name = path_name(path);
    bool handwritten = file_is_header(name) || (file_is_source(name) && !file_is_intermediate(name));
    if (handwritten && first_extension(name) == path_extension(name) && !strstr(name, "_dlink"))
        return false;
    bool related = has_stem(path, "a") || has_stem(path, "-");
    bool gives_language = policy->invocation->line->means & MEANS_LANGUAGE;
    list_each (const Name, other, policy->names) {
        if (!other->is_output && g_str_equal(other->physical, path))
            return false;
        bool is_input =
            S_ISREG(other->type) && (file_is_input(other->physical) || (other->is_operand && gives_language));
        related |=
            (other->is_output || is_input) && (has_stem(path, other->physical) || has_stem(path, other->spelled));
    }
    return related || file_is_unasked_output(path);
}

/* These are named after a module, which no flag shows. gcc's are ELF files of no type. */
static bool is_compiled_module(const char *path)
{
    Elf32_Ehdr head;
    auto_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return read(fd, &head, sizeof head) == sizeof head &&
           (memcmp(&head, "CPCH", 4) == 0 || (memcmp(&head, ELFMAG, SELFMAG) == 0 && head.e_type == ET_NONE));
}

/* Whether the path lies in a folder that the command gives to the compiler, or is a folder on the way to an output. */
static bool is_within_outputs(const Policy *policy, const char *path, WriteKind kind)
{
    list_each (const Name, name, policy->names) {
        bool is_cache = name->means & MEANS_CACHE_FOLDER &&
                        !path_below(policy->invocation->directory, name->physical) &&
                        !path_below(policy->home, name->physical);
        if (name->is_output && ((kind == WRITE_FOLDER && path_below(name->physical, path)) ||
                                (is_cache && path_below(path, name->physical))))
            return true;
    }
    return false;
}

bool policy_may_write(const Policy *policy, const char *path, WriteKind kind, const char *target)
{
    const Invocation *invocation = policy->invocation;
    const char *relative = path_below(path, invocation->directory);
    if (invocation->mode->reach == REACH_ALL)
        return true;
    if (path_any_holds(text_list_words(policy->secrets), path))
        return false;
    if (invocation->mode->reach == REACH_FOLDER)
        return relative && (*relative || kind == WRITE_FOLDER) && !is_in_git(path) &&
               !(kind == WRITE_REMOVAL && holds_any(path, WORDS(".git"))) &&
               (!target || path_link_is_inside(relative, target));

    /* No compiler makes one, and a later command that names it would give away what it leads to. */
    if (kind == WRITE_LINK)
        return false;
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    if (names_it_as_output(policy, path, exists) || (exists && kind == WRITE_FOLDER) ||
        (!exists && kind == WRITE_REMOVAL) || is_within_outputs(policy, path, kind))
        return true;
    if (is_in_git(path))
        return false;
    g_autofree char *folder = g_path_get_dirname(path);
    const char *within = path_below(folder, invocation->directory);
    bool beside =
        g_strv_contains(text_list_words(policy->output_folders), folder) || g_str_equal(folder, invocation->directory);
    bool below = (within && !is_hidden(within) && !path_below(policy->home, invocation->directory)) ||
                 reaches(policy, policy->output_folders, folder, false);
    if (exists)
        return (beside && is_side_output(policy, path)) || ((beside || below) && is_compiled_module(path));
    return (beside || below) && (*path_name(path) != '.' || is_side_output(policy, path));
}
