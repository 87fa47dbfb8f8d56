#include "workers/toolchains/toolchain.h"

#include "common/base/bounds.h"
#include "common/base/bundle.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/record.h"
#include "common/project/environment.h"
#include "common/project/toolchain.h"
#include "workers/sandbox/view.h"

#include <string.h>
#include <sys/utsname.h>

extern const char script_probe[];

/* A probe's way of saying that the folder holds a toolchain for some other target. */
#define STATUS_OTHER_TARGET 77

/* Each key is that of a probe's fact. */
/* clang-format off */
static const Shape toolchain_shape = SHAPE(Toolchain, "a toolchain",
    MEMBER(Toolchain, version, AS_TEXT),
    {"tool", offsetof(Toolchain, tools), AS_MAP},
    {"arch", offsetof(Toolchain, archs), AS_WORDS},
    {"feature", offsetof(Toolchain, features), AS_WORDS},
    MEMBER(Toolchain, runs, AS_WORDS),
    {"part", offsetof(Toolchain, part_paths), AS_WORDS},
    {"flag", offsetof(Toolchain, flags), AS_WORDS},
    {"link-flag", offsetof(Toolchain, link_flags), AS_WORDS},
    {"vendor-flag", offsetof(Toolchain, vendor_flags), AS_WORDS},
    {"vendor-link-flag", offsetof(Toolchain, vendor_link_flags), AS_WORDS},
    {"host-compiler", offsetof(Toolchain, host_compilers), AS_WORDS},
    {"kernel-compiler", offsetof(Toolchain, kernel_compilers), AS_WORDS},
    {"other-compiler", offsetof(Toolchain, other_compilers), AS_WORDS},
    MEMBER(Toolchain, runtime, AS_WORDS),
    MEMBER(Toolchain, triple, AS_TEXT),
    MEMBER(Toolchain, cross, AS_TEXT),
    MEMBER(Toolchain, endian, AS_TEXT),
    {"build-triple", offsetof(Toolchain, build_triple), AS_TEXT},
    MEMBER(Toolchain, unseeded, AS_WORDS),
    MEMBER(Toolchain, variables, AS_MAP),
    /* No probe prints these. They are here to be freed. */
    MEMBER(Toolchain, selector, AS_TEXT),
    MEMBER(Toolchain, compiler_folders, AS_WORDS),
    MEMBER(Toolchain, parts, AS_MAP),
    MEMBER(Toolchain, description, AS_JSON));
/* clang-format on */

static void *make_bare(void *data G_GNUC_UNUSED)
{
    static const Target target = {ENVIRONMENT_OFFER_TARGET};
    static const char *const nothing[] = {NULL};
    static System system = {ENVIRONMENT_BARE, "/dev/null"};
    static Site site = {&target, .folder = "/usr", .system = &system};
    static Toolchain toolchain = {
        &site, nothing, .name = UNIT_OWN, .identity = {ENVIRONMENT_BARE}, .stamp = {ENVIRONMENT_BARE}, .version = "0"};
    system.variables = text_list_of(WORDS("PATH=/usr/bin"));
    system.shown = site.prefixes = text_list_new();
    return &toolchain;
}

const Toolchain *toolchain_bare(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, make_bare, NULL);
}

const char *toolchain_variable(const Toolchain *toolchain, const char *name)
{
    return g_hash_table_lookup(toolchain->variables, name);
}

Sandbox *toolchain_sandbox(const Toolchain *toolchain, const char *top)
{
    return sandbox_new_on(top, toolchain->site->system, toolchain->hidden);
}

void toolchain_mount(const Toolchain *toolchain, Sandbox *sandbox)
{
    g_autoptr(GPtrArray) roots = site_roots(toolchain->site);
    g_ptr_array_sort(roots, text_compare);
    strv_each (root, roots->pdata)
        sandbox_show(sandbox, root);
}

GPtrArray *toolchain_roots(const Toolchain *toolchain)
{
    GPtrArray *roots = site_roots(toolchain->site);
    strv_each (root, toolchain->site->system ? NULL : view_system_roots)
        text_list_add_once(roots, root);
    return roots;
}

static void *digest_own_program(void *stamp)
{
    auto_fd int fd = open(bundle_own_program(), O_RDONLY | O_CLOEXEC);
    digest_of_fd(fd, "the worker", stamp, NULL);
    return stamp;
}

Digest toolchain_worker_stamp(void)
{
    static GOnce once = G_ONCE_INIT;
    static Digest stamp;
    return *(Digest *)g_once(&once, digest_own_program, &stamp);
}

char *toolchain_path(const Toolchain *toolchain)
{
    const Site *site = toolchain->site;
    const char *own = site->system ? g_environ_getenv((char **)site->system->variables->pdata, "PATH") : NULL;
    g_autofree char *bin = path_join(site->folder, "bin");
    g_auto(GStrv) folders = g_strsplit(own ? own : "/usr/bin:/bin:/usr/local/bin", ":", -1);
    GString *path = g_string_new(NULL);
    if (own ? !text_is_among(bin, (Words)folders) : !g_str_equal(site->folder, "/usr"))
        g_string_append_printf(path, "%s:", bin);
    strv_each (folder, folders)
        g_string_append_printf(path, "%s%s", folder, folder_at[1] ? ":" : "");
    strv_each (prefix, site->prefixes->pdata)
        g_string_append_printf(path, ":%s/bin", prefix);
    return g_string_free(path, false);
}

static void add_fact(json_t *facts, const char *key, const char *value)
{
    const Member *member = toolchain_shape.members;
    while (member->key && !g_str_equal(member->key, key))
        member++;
    json_t *within = g_ascii_isupper(*key) ? json_object_get(facts, "variables") : facts;
    if (!json_object_get(within, key))
        json_object_set_new(within, key, member->kind == AS_WORDS ? json_array() : json_string(value));
    json_t *known = json_object_get(within, key);
    const char *space = strchr(value, ' ');
    if (member->kind == AS_WORDS && !json_has_word(known, value))
        json_array_append_new(known, json_string(value));
    else if (member->kind == AS_MAP && space)
        json_object_setn_new(known, value, (size_t)(space - value), json_string(space + 1));
}

static Toolchain *read_facts(const char *text, GError **error)
{
    g_autoptr(json_t) facts = json_pack("{s{} s{}}", "variables", "tool");
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    strv_each (line, lines) {
        g_auto(GStrv) pair = g_strsplit(line, " ", 2);
        if (g_strv_length(pair) == 2 && g_utf8_validate(line, -1, NULL))
            add_fact(facts, pair[0], pair[1]);
    }
    return shape_decode(&toolchain_shape, facts, error);
}

static bool run_probe(const Toolchain *toolchain, GString *facts, GError **error)
{
    const Site *site = toolchain->site;
    g_autofree char *path = toolchain_path(toolchain);
    g_autoptr(Sandbox) sandbox = toolchain_sandbox(toolchain, NULL);
    sandbox_option(sandbox, WORDS("--size", "268435456", "--tmpfs", "/tmp"));
    toolchain_mount(toolchain, sandbox);
    toolchain_show_devices(toolchain, sandbox);
    sandbox_set_variable(sandbox, "PATH", path);
    sandbox_set_variable(sandbox, "DIR", site->folder);
    sandbox_set_variable(sandbox, "SYSROOT", site->sysroot ? site->sysroot : "");

    g_autofree char *own = text_join("", site->driver->probe);
    g_autofree char *script = g_strconcat(script_probe, own, NULL);
    g_autoptr(GString) complaints = g_string_new(NULL);
    Command command = {WORDS("/bin/sh", "-c", script),
                       "/",
                       {120, 4 * GIB, 256, MIB, GIB, NULL},
                       .output = command_keep_output,
                       .context = (GString *[]){facts, complaints}};
    g_auto(Outcome) outcome = {0};
    if (!sandbox_run(sandbox, &command, &outcome, error))
        return false;
    if (outcome.status != 0)
        return fail(error, outcome.status == STATUS_OTHER_TARGET ? FARM_ERROR_NO_TOOLCHAIN : FARM_ERROR_INVALID,
                    "it does not work in the sandbox (status %d): %.600s", outcome.status,
                    outcome.limit ? outcome.limit : g_strchomp(complaints->str));
    return true;
}

/* Sorted by digest, so that the identity does not depend on where the toolchain is installed. */
static bool digest_parts(Toolchain *toolchain, DigestMemo *memo, GError **error)
{
    g_autoptr(GPtrArray) digests = text_list_new();
    toolchain->parts = shape_map_new();
    const System *system = toolchain->site->system;
    if (system)
        text_list_extend(digests, WORDS(system->digest, toolchain->site->folder, toolchain->site->driver->name));
    strv_each (path, system ? NULL : toolchain->part_paths) {
        struct stat status;
        Digest digest;
        if (stat(path, &status) < 0)
            return fail_errno(error, "cannot read '%s'", path);
        if (!digest_memo_get(memo, AT_FDCWD, path, &status, &digest, error))
            return false;
        g_autofree char *real = fs_real_path(path);
        g_hash_table_insert(toolchain->parts, g_strdup(real ? real : path), g_strdup(digest.hex));
        text_list_add_once(digests, digest.hex);
    }
    g_ptr_array_sort(digests, text_compare);
    g_autofree char *all = text_join("", text_list_words(digests));
    toolchain->identity = digest_of(all, strlen(all));
    return true;
}

/* In the words of toolchain_test_needs(). */
static json_t *describe_runs(const Toolchain *toolchain)
{
    bool any = text_is_among("any", toolchain->runs), by_default = any;
    json_t *runs = json_from_words(any ? toolchain->archs : toolchain->runs);
    strv_each (arch, toolchain->site->target->default_arch)
        by_default |= json_has_word(runs, arch);
    if (by_default)
        json_array_append_new(runs, json_string("default"));
    if (any && text_is_among("sycl", toolchain->features))
        json_array_append_new(runs, json_string("sycl"));
    return runs;
}

json_t *toolchain_summary(const Toolchain *toolchain)
{
    const System *system = toolchain->site->system;
    return json_pack("{ss ss ss ss ss ss*}", "target", toolchain->site->target->name, "name", toolchain->name,
                     "version", toolchain->version, "identity", toolchain->identity.hex, "stamp", toolchain->stamp.hex,
                     "environment", system ? system->digest : NULL);
}

/* "contents" is what a launcher needs: the programs by name, the files that make up the identity, and the folders that
 * are the farm's. */
static json_t *describe(const Toolchain *toolchain)
{
    g_autoptr(GPtrArray) roots = toolchain_roots(toolchain);
    g_autoptr(json_t) all = shape_encode(&toolchain_shape, toolchain);
    json_t *description = toolchain_summary(toolchain);
    json_object_update_new(description,
                           json_pack("{si so so so s{sO sO so}}", "rank", toolchain->site->rank, "archs",
                                     json_from_words(toolchain->archs), "features",
                                     json_from_words(toolchain->features), "runs", describe_runs(toolchain), "contents",
                                     "tools", json_object_get(all, "tool"), "parts", json_object_get(all, "parts"),
                                     "roots", json_from_words(text_list_words(roots))));
    struct utsname machine;
    if (toolchain->site->system && uname(&machine) == 0)
        json_object_set_new(description, "machine", json_string(machine.machine));
    return description;
}

/* The worker will mount these folders, and an environment's own programs have printed them. */
static bool list_compiler_folders(Toolchain *toolchain, const System *system, GError **error)
{
    g_autoptr(GPtrArray) folders = text_list_new();
    Words kinds[] = {toolchain->host_compilers, toolchain->kernel_compilers, toolchain->other_compilers};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        strv_each (compiler, kinds[i]) {
            g_autofree char *real = system ? system_real_path(system, compiler) : g_strdup(compiler);
            g_autofree char *folder = g_path_get_dirname(compiler);
            if (g_strcmp0(real, compiler) != 0 || g_str_equal(folder, "/"))
                return fail(error, FARM_ERROR_INVALID, "'%.200s' is no program in a folder of its own", compiler);
            text_list_add_once(folders, folder);
        }
    }
    toolchain->compiler_folders = (GStrv)g_ptr_array_free(g_steal_pointer(&folders), false);
    return (toolchain_variable(toolchain, "CC") && toolchain_variable(toolchain, "CXX")) ||
           fail(error, FARM_ERROR_INVALID, "its probe named no C compiler");
}

Toolchain *toolchain_probe(const Site *site, Words hidden, const Digest *stamp, DigestMemo *memo, GError **error)
{
    g_autoptr(GString) facts = g_string_new(NULL);
    g_autoptr(Toolchain) toolchain =
        run_probe(&(Toolchain){site, hidden}, facts, error) ? read_facts(facts->str, error) : NULL;
    if (!toolchain || !list_compiler_folders(toolchain, site->system, error))
        return NULL;
    toolchain->site = site;
    if (!digest_parts(toolchain, memo, error))
        return NULL;
    toolchain->hidden = hidden;
    toolchain->name = site->name ? site->name : site->driver->name;
    toolchain->stamp = *stamp;
    /* Some vendors' tools tell no version. */
    if (!text_check_name("a version", toolchain->version, NULL)) {
        g_free(toolchain->version);
        toolchain->version = g_strdup("unknown");
    }
    toolchain->description = describe(toolchain);
    toolchain->selector = toolchain_selector(toolchain->description);
    return g_steal_pointer(&toolchain);
}
