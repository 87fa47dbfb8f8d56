#include "client/commands/commands.h"

#include "client/build/slowest.h"
#include "client/launcher/report.h"
#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/tree.h"
#include "common/net/transfer.h"
#include "common/project/toolchain.h"

#define MAX_FILES 20

static bool same(const json_t *a, const json_t *b, const char *key)
{
    return json_object_get(a, key) == json_object_get(b, key) ||
           json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* The newest job before it with its name, key and repository that succeeded; or JSON null. */
static json_t *find_earlier(Api *api, const json_t *job, GError **error)
{
    g_autoptr(json_t) list = api_json(api, "GET", "/v1/jobs?limit=1000&brief=1", NULL, error);
    bool passed = false;
    json_each (other, json_object_get(list, "jobs")) {
        if (passed && same(job, other, "name") && same(job, other, "key") &&
            same(json_object_get(job, "source"), json_object_get(other, "source"), "git") &&
            g_str_equal(json_text_or(other, "state", ""), "succeeded")) {
            g_autofree char *route = cli_route("/v1/jobs/%s", json_text_or(other, "id", ""));
            return api_json(api, "GET", route, NULL, error);
        }
        passed |= same(job, other, "id");
    }
    return list ? json_null() : NULL;
}

typedef struct {
    Api *api;
    Store *store;
} Reader;

static bool download(GPtrArray *digests, void *context, GError **error)
{
    const Reader *reader = context;
    return transfer_download(reader->api, reader->store, digests, error);
}

/* Each file's and link's kind and contents, by path; NULL once the farm has dropped the tree. */
static json_t *read_files(Reader *reader, const json_t *job)
{
    Digest root;
    g_autoptr(GPtrArray) listing = json_digest(json_object_get(job, "source"), "tree", &root, NULL)
                                       ? tree_list(reader->store, &root, download, reader, NULL)
                                       : NULL;
    json_t *files = listing ? json_object() : NULL;
    list_each (const TreeEntry, entry, listing) {
        g_autofree char *name = text_printable(entry->path);
        if (entry->kind != TREE_FOLDER)
            json_object_set_new(
                files, name,
                json_pack("[io]", entry->kind, json_from_bytes(entry->target ? entry->target : entry->digest.hex)));
    }
    return files;
}

static void compare_members(json_t *reasons, const char *what, const json_t *before, const json_t *after)
{
    g_autoptr(json_t) all = json_object();
    json_object_update(all, (json_t *)before);
    json_object_update(all, (json_t *)after);
    size_t count = 0;
    json_each_member (name, all)
        if (!same(before, after, name) && ++count <= MAX_FILES)
            json_array_append_new(reasons, json_sprintf("%s%s %s", what, name,
                                                        !json_object_get(before, name) ? "is new"
                                                        : json_object_get(after, name) ? "changed"
                                                                                       : "is gone"));
    if (count > MAX_FILES)
        json_array_append_new(reasons, json_sprintf("and %zu more", count - MAX_FILES));
}

static bool compare_sources(json_t *reasons, Api *api, const json_t *before, const json_t *after, GError **error)
{
    if (same(json_object_get(before, "source"), json_object_get(after, "source"), "tree"))
        return true;
    g_autofree char *scratch = g_dir_make_tmp("accelfarm-XXXXXX", error);
    g_autoptr(Store) store = scratch ? store_open(scratch, error) : NULL;
    if (!store)
        return false;
    g_autoptr(json_t) then = read_files(&(Reader){api, store}, before);
    g_autoptr(json_t) now = read_files(&(Reader){api, store}, after);
    if (then && now && !json_equal(then, now))
        compare_members(reasons, "", then, now);
    else
        json_array_append_new(reasons, json_string("the source changed"));
    return fs_remove(AT_FDCWD, scratch, error);
}

static void compare_toolchains(json_t *reasons, const json_t *before, const json_t *after)
{
    g_autofree char *then = toolchain_selector(before);
    g_autofree char *now = toolchain_selector(after);
    if (!after || json_equal(before, after))
        return;
    if (!g_str_equal(then, now))
        json_array_append_new(reasons, json_sprintf("the toolchain was %s and is %s", then, now));
    else
        json_array_append_new(reasons, json_sprintf(same(before, after, "identity")
                                                        ? "headers, libraries or programs beside %s changed"
                                                        : "the programs of %s changed",
                                                    now));
}

/* Why a job was no hit, from the last one like it, as a list of sentences. `job` is the full view. */
static json_t *job_changes(Api *api, const json_t *job, GError **error)
{
    if (json_flag(job, "cached"))
        return json_pack("[s]", "an equal job had been built before");
    g_autoptr(json_t) earlier = find_earlier(api, job, error);
    if (!json_is_object(earlier))
        return earlier ? json_pack("[s]", "this key has built no recent job of that name") : NULL;
    g_autoptr(json_t) reasons = json_array();
    if (!compare_sources(reasons, api, earlier, job, error))
        return NULL;
    compare_members(reasons, "the manifest's key ", json_object_get(earlier, "manifest"),
                    json_object_get(job, "manifest"));
    if (!same(json_object_get(earlier, "environment"), json_object_get(job, "environment"), "digest"))
        json_array_append_new(reasons, json_string("its environment has another image or other packages"));
    if (!same(earlier, job, "deps"))
        json_array_append_new(reasons, json_string("one of its deps moved to another commit"));
    if (!same(earlier, job, "fetched"))
        json_array_append_new(reasons, json_string("something that it clones or downloads changed, or was pinned"));
    compare_toolchains(reasons, json_object_get(earlier, "toolchain"), json_object_get(job, "toolchain"));
    if (json_array_size(reasons) == 0)
        json_array_append_new(reasons, json_sprintf("its files and settings are those of job %s: --no-cache was given, "
                                                    "the commit differs, or that result is gone",
                                                    json_text_or(earlier, "id", "")));
    return g_steal_pointer(&reasons);
}

static void print_reasons(const char *heading, const json_t *reasons)
{
    cli_print_line(stdout, "%s:", heading);
    json_each (reason, reasons)
        cli_print_line(stdout, "  %s", json_is_string(reason) ? json_string_value(reason) : "");
}

static void print_miss(const char *heading, const json_t *miss)
{
    const char *other = json_text(miss, "compared_with");
    g_autofree char *whole = g_strconcat(heading, other ? ", compared with " : NULL, other, NULL);
    print_reasons(whole, json_object_get(miss, "reasons"));
}

static void explain_last_miss(const Cli *cli)
{
    g_autofree char *folder = folders_cache();
    g_autofree char *path = path_join(folder, REPORT_LAST_MISS);
    g_autoptr(json_t) miss = json_load_saved(path, NULL);
    g_autoptr(json_t) result = json_pack("{s[O*]}", "misses", miss);
    g_autofree char *heading = g_strdup_printf("%s in %s was not a hit at %s", json_text_or(miss, "name", ""),
                                               json_text_or(miss, "directory", ""), json_text_or(miss, "time", ""));
    if (cli->json)
        cli_print_json(result);
    else if (miss)
        print_miss(heading, miss);
    else
        puts("No compile has missed on this machine yet. 'accelfarm why JOB' explains a job.");
}

static void print_slowest(const json_t *job, const json_t *slowest)
{
    if (json_array_size(slowest) > 0)
        puts(json_flag(job, "cached") ? "The slowest compiles of that job:" : "The slowest compiles:");
    json_each (compile, slowest) {
        int64_t runs = json_int(compile, "runs");
        const char *output = json_text_or(compile, "output", "");
        g_autofree char *note = runs > 1 ? g_strdup_printf(" (%" G_GINT64_FORMAT " runs)", runs) : NULL;
        cli_print_line(stdout, "%8.2f s  %s%s%s%s", (double)json_int(compile, "milliseconds") / 1000,
                       json_text(compile, "name"),
                       !*output                        ? ""
                       : g_str_has_suffix(output, "/") ? " in "
                                                       : " for ",
                       output, note ? note : "");
    }
}

static bool explain_job(Cli *cli, GError **error)
{
    g_autofree char *route = cli_route("/v1/jobs/%s", cli->arguments[1]);
    g_autoptr(json_t) job = cli_call(cli, "GET", route, NULL, error);
    g_autoptr(json_t) reasons = job ? job_changes(cli->api, job, error) : NULL;
    g_autoptr(json_t) slowest = reasons ? slowest_compiles(cli->api, job, error) : NULL;
    if (!slowest)
        return false;
    json_t *misses = json_object_get(job, "misses");
    const json_t *units = json_object_get(job, "units");
    g_autoptr(json_t) result =
        json_pack("{ss sO sO? so sO}", "job", cli->arguments[1], "reasons", reasons, "units", units, "misses",
                  misses ? json_incref(misses) : json_array(), "slowest", slowest);
    if (cli_report_json(cli, result))
        return true;
    g_autofree char *heading =
        g_strdup_printf("job %s %s", cli->arguments[1], json_flag(job, "cached") ? "ran nothing" : "ran");
    print_reasons(heading, reasons);
    if (!json_flag(job, "cached"))
        printf("It compiled %" G_GINT64_FORMAT " units, and took %" G_GINT64_FORMAT " from the cache.\n",
               json_int(units, "compiled"), json_int(units, "cached"));
    json_each (miss, misses)
        print_miss(json_text_or(miss, "name", ""), miss);
    print_slowest(job, slowest);
    return true;
}

bool command_why(Cli *cli, GError **error)
{
    if (!cli_parse(cli, NULL, 0, 1, error))
        return false;
    if (!cli->arguments[1])
        explain_last_miss(cli);
    return !cli->arguments[1] || explain_job(cli, error);
}
