#include "server/sources/packages.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/sources/notes.h"
#include "server/sources/solver.h"
#include "server/sources/web.h"

#define MAX_PACKAGE_SIZE (8 * GIB)
#define AT_ONCE 6
#define KIND "package"

typedef struct {
    const Visit *visit;
    json_t *addresses; /* by channel */
    GError *failure;   /* the first; set atomically */
} Downloads;

static bool download(const Downloads *downloads, const Package *package, GError **error)
{
    const Visit *visit = downloads->visit;
    g_autofree char *channel = package_channel(package);
    g_autofree char *url =
        g_strjoin("/", json_text(downloads->addresses, channel), path_name(package->channel), package->file, NULL);
    g_autoptr(TempFile) file = store_begin(visit->storage->store, error);
    g_autofree char *sender =
        file ? web_call(visit, &(WebCall){RULE_CHANNEL, url, .limit = MAX_PACKAGE_SIZE, file}, error) : NULL;
    if (sender && !digest_equal(temp_file_digest(file), &package->sha256))
        return fail(error, FARM_ERROR_SOURCE, "the channel's file has the SHA-256 %s, and not %s",
                    temp_file_digest(file)->hex, package->sha256.hex);
    return sender && web_keep_checked(visit, file, KIND, error);
}

static void download_in_thread(void *data, void *context)
{
    Downloads *downloads = context;
    const Package *package = data;
    GError *error = NULL;
    if (g_atomic_pointer_get(&downloads->failure) || download(downloads, package, &error))
        return;
    g_prefix_error(&error, "%s/%s: ", package->channel, package->file);
    if (!g_atomic_pointer_compare_and_exchange(&downloads->failure, NULL, error))
        g_error_free(error);
}

static GPtrArray *list_wanted(const Visit *visit, const GPtrArray *packages, GError **error)
{
    g_autoptr(GPtrArray) all = environment_blobs(&(Environment){.packages = (GPtrArray *)packages});
    g_autoptr(GPtrArray) digests = web_list_wanted(visit, all, KIND, error);
    GPtrArray *wanted = digests ? g_ptr_array_new() : NULL;
    list_each (Package, package, digests ? packages : NULL)
        if (text_is_among(package->sha256.hex, text_list_words(digests)))
            g_ptr_array_add(wanted, package);
    return wanted;
}

static bool download_all(const Visit *visit, const GPtrArray *wanted, GError **error)
{
    g_autoptr(json_t) addresses = json_object();
    list_each (const Package, package, wanted) {
        g_autofree char *channel = package_channel(package), *address = solver_locate(visit, channel, error);
        if (!address)
            return false;
        json_object_set_new(addresses, channel, json_string(address));
    }
    Downloads downloads = {visit, addresses};
    GThreadPool *pool = g_thread_pool_new(download_in_thread, &downloads, AT_ONCE, true, error);
    if (!pool)
        return false;
    list_each (Package, package, wanted)
        g_thread_pool_push(pool, package, NULL);
    g_thread_pool_free(pool, false, true);
    return !downloads.failure || fail_with(error, &downloads.failure);
}

bool packages_download(const Visit *visit, const GPtrArray *packages, GError **error)
{
    g_autoptr(GPtrArray) wanted = list_wanted(visit, packages, error);
    if (!wanted || wanted->len == 0)
        return wanted;
    g_autofree char *what = g_strdup_printf("%u conda package%s", wanted->len, wanted->len == 1 ? "" : "s");
    visit_announce(visit, what, NULL);
    /* Environments have most packages in common, so the next in turn finds them there. */
    g_autofree char *folder = notes_open(visit, KIND, error);
    auto_fd int turn = folder ? notes_take_turn(visit, folder, error) : -1;
    g_autoptr(GPtrArray) left = turn < 0 ? NULL : list_wanted(visit, wanted, error);
    return left && download_all(visit, left, error);
}
