#include "workers/toolchains/toolchain.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/project/toolchain.h"
#include "workers/sandbox/view.h"
#include "workers/scripts.h"

#include <string.h>

/* A probe's way of saying that the folder holds a toolchain for some other target. */
#define STATUS_OTHER_TARGET 77

void toolchain_free(Toolchain *toolchain)
{
    g_free(toolchain->selector);
    json_decref(toolchain->facts);
    json_decref(toolchain->description);
    g_free(toolchain);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Toolchain, toolchain_free)

const json_t *toolchain_facts(const Toolchain *toolchain, const char *key)
{
    return json_object_get(toolchain->facts, key);
}

const char *toolchain_fact(const Toolchain *toolchain, const char *key)
{
    return json_string_value(json_array_get(toolchain_facts(toolchain, key), 0));
}

void toolchain_mount(const Toolchain *toolchain, Sandbox *sandbox)
{
    g_autoptr(GPtrArray) roots = site_roots(toolchain->site);
    g_ptr_array_sort(roots, text_compare);
    strv_each (root, roots->pdata)
        sandbox_show(sandbox, root);
}

void toolchain_show_devices(const Toolchain *toolchain, Sandbox *sandbox)
{
    strv_each (device, toolchain->site->target->devices)
        sandbox_option(sandbox, WORDS("--dev-bind-try", device, device));
}

char *toolchain_path(const Toolchain *toolchain)
{
    GString *path = g_string_new(NULL);
    if (!g_str_equal(toolchain->site->folder, "/usr"))
        g_string_append_printf(path, "%s/bin:", toolchain->site->folder);
    g_string_append(path, "/usr/bin:/bin:/usr/local/bin");
    strv_each (prefix, toolchain->site->prefixes->pdata)
        g_string_append_printf(path, ":%s/bin", prefix);
    return g_string_free(path, false);
}

static void keep_output(int stream, const char *data, size_t size, void *context)
{
    g_string_append_len(((GString **)context)[stream - 1], data, (gssize)size);
}

static void read_facts(Toolchain *toolchain, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    strv_each (line, lines) {
        g_auto(GStrv) pair = g_strsplit(line, " ", 2);
        if (g_strv_length(pair) < 2 || !g_utf8_validate(line, -1, NULL))
            continue;
        if (!toolchain_facts(toolchain, pair[0]))
            json_object_set_new(toolchain->facts, pair[0], json_array());
        if (!json_has_word(toolchain_facts(toolchain, pair[0]), pair[1]))
            json_array_append_new(json_object_get(toolchain->facts, pair[0]), json_string(pair[1]));
    }
}

static bool run_probe(Toolchain *toolchain, GError **error)
{
    const Site *site = toolchain->site;
    g_autofree char *path = toolchain_path(toolchain);
    g_autoptr(Sandbox) sandbox = sandbox_new(toolchain->hidden);
    sandbox_option(sandbox, WORDS("--size", "268435456", "--tmpfs", "/tmp"));
    toolchain_mount(toolchain, sandbox);
    toolchain_show_devices(toolchain, sandbox);
    sandbox_set_variable(sandbox, "PATH", path);
    sandbox_set_variable(sandbox, "DIR", site->folder);
    sandbox_set_variable(sandbox, "SYSROOT", site->sysroot ? site->sysroot : "");

    g_autofree char *script = g_strconcat(script_probe, site->driver->probe, site->target->runs, NULL);
    g_autoptr(GString) facts = g_string_new(NULL);
    g_autoptr(GString) complaints = g_string_new(NULL);
    Command command = {WORDS("/bin/sh", "-c", script),
                       "/",
                       {120, 4 * GIB, 256, MIB, GIB, NULL},
                       .output = keep_output,
                       .context = (GString *[]){facts, complaints}};
    g_auto(Outcome) outcome = {0};
    if (!sandbox_run(sandbox, &command, &outcome, error))
        return false;
    if (outcome.status != 0)
        return fail(error, outcome.status == STATUS_OTHER_TARGET ? FARM_ERROR_NO_TOOLCHAIN : FARM_ERROR_INVALID,
                    "it does not work in the sandbox (status %d): %.600s", outcome.status,
                    outcome.limit ? outcome.limit : g_strchomp(complaints->str));
    read_facts(toolchain, facts->str);
    return true;
}

/* Sorted by digest, so that the identity does not depend on where the toolchain is installed. */
static bool digest_parts(const Toolchain *toolchain, DigestMemo *memo, json_t *parts, Digest *identity, GError **error)
{
    g_autoptr(GPtrArray) digests = text_list_new();
    json_each (part, toolchain_facts(toolchain, "part")) {
        const char *path = json_string_value(part);
        struct stat status;
        Digest digest;
        if (stat(path, &status) < 0)
            return fail_errno(error, "cannot read '%s'", path);
        if (!digest_memo_get(memo, AT_FDCWD, path, &status, &digest, error))
            return false;
        g_autofree char *real = fs_real_path(path);
        json_object_set_new(parts, real ? real : path, json_string(digest.hex));
        text_list_add_once(digests, digest.hex);
    }
    g_ptr_array_sort(digests, text_compare);
    g_autofree char *all = text_join("", text_list_words(digests));
    *identity = digest_of(all, strlen(all));
    return true;
}

static json_t *copy_facts(const Toolchain *toolchain, const char *key)
{
    const json_t *values = toolchain_facts(toolchain, key);
    return values ? json_deep_copy(values) : json_array();
}

/* In the words of toolchain_test_needs(). */
static json_t *describe_runs(const Toolchain *toolchain)
{
    bool any = json_has_word(toolchain_facts(toolchain, "runs"), "any");
    json_t *runs = copy_facts(toolchain, any ? "arch" : "runs");
    bool by_default = any;
    strv_each (arch, toolchain->site->target->default_arch)
        by_default |= json_has_word(runs, arch);
    if (by_default)
        json_array_append_new(runs, json_string("default"));
    if (any && json_has_word(toolchain_facts(toolchain, "feature"), "sycl"))
        json_array_append_new(runs, json_string("sycl"));
    return runs;
}

/* What a launcher needs: the programs by name, the files that make up the identity, and the folders that are the
 * farm's. */
static json_t *describe_contents(const Toolchain *toolchain, json_t *parts)
{
    json_t *tools = json_object();
    json_each (tool, toolchain_facts(toolchain, "tool")) {
        g_auto(GStrv) pair = g_strsplit(json_string_value(tool), " ", 2);
        json_object_set_new(tools, pair[0], json_string(pair[1]));
    }
    g_autoptr(GPtrArray) roots = site_roots(toolchain->site);
    strv_each (root, view_system_roots)
        text_list_add_once(roots, root);
    return json_pack("{so sO so}", "tools", tools, "parts", parts, "roots", json_from_words(text_list_words(roots)));
}

json_t *toolchain_summary(const Toolchain *toolchain)
{
    json_t *summary = json_object();
    strv_each (key, WORDS("target", "name", "version", "identity", "stamp"))
        json_object_set_new(summary, key, json_string(json_text(toolchain->description, key)));
    return summary;
}

Toolchain *toolchain_probe(const Site *site, Words hidden, const Digest *stamp, DigestMemo *memo, GError **error)
{
    g_autoptr(Toolchain) toolchain = g_new(Toolchain, 1);
    *toolchain = (Toolchain){site, hidden, .facts = json_object()};
    Digest identity;
    g_autoptr(json_t) parts = json_object();
    if (!run_probe(toolchain, error) || !digest_parts(toolchain, memo, parts, &identity, error))
        return NULL;
    const char *name = site->name ? site->name : site->driver->name, *version = toolchain_fact(toolchain, "version");
    /* Some vendors' tools tell no version. */
    if (!text_check_name("a version", version, NULL))
        version = "unknown";
    toolchain->description =
        json_pack("{ss ss ss ss ss si so so}", "target", site->target->name, "name", name, "version", version,
                  "identity", identity.hex, "stamp", stamp->hex, "rank", site->rank, "archs",
                  copy_facts(toolchain, "arch"), "features", copy_facts(toolchain, "feature"));
    json_object_set_new(toolchain->description, "runs", describe_runs(toolchain));
    json_object_set_new(toolchain->description, "contents", describe_contents(toolchain, parts));
    toolchain->selector = toolchain_selector(toolchain->description);
    return g_steal_pointer(&toolchain);
}
