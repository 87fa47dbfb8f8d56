#include "server/sources/resolution.h"

#include "common/project/lock.h"
#include "server/db/workers.h"
#include "server/sources/packages.h"
#include "server/sources/solver.h"
#include "server/sources/web.h"

#include <string.h>
#include <sys/utsname.h>

/* The CPUs of the namespace's workers, the best first. Without workers it is the daemon's. */
static GPtrArray *list_machines(const Visit *visit, const char *target, GError **error)
{
    g_autoptr(GPtrArray) offers =
        workers_distinct_offers(visit->storage->db, visit->namespace, NULL, g_get_real_time(), error);
    g_autoptr(GPtrArray) offered = text_list_new();
    list_each (const Offer, offer, offers)
        if (g_str_has_prefix(offer->selector, ENVIRONMENT_SELECTOR))
            text_list_add_once(offered, offer->selector + strlen(ENVIRONMENT_SELECTOR));
    if (!offers)
        return NULL;
    struct utsname own;
    uname(&own);
    GPtrArray *machines = text_list_new();
    strv_each (machine, WORDS(g_str_has_prefix(target, "x86") ? "x86_64" : target, own.machine))
        if (text_is_among(machine, text_list_words(offered)))
            text_list_add_once(machines, machine);
    list_each (const char, machine, offered)
        text_list_add_once(machines, machine);
    if (machines->len == 0)
        text_list_add_once(machines, own.machine);
    return machines;
}

/* A lock names channels too, and what the namespace has already is no more allowed than it would be to fetch. */
static bool check_channels(const Visit *visit, const Pin *pin, GError **error)
{
    strv_each (channel, pin->declared->channels)
        if (!visit_channel(visit, channel, NULL, error))
            return false;
    list_each (const Package, package, pin->packages) {
        g_autofree char *channel = package_channel(package);
        if (!text_is_among(channel, (Words)pin->declared->channels))
            return fail(error, FARM_ERROR_FORBIDDEN,
                        LOCK_NAME " takes %s from '%s', which is not among the environment's channels; "
                                  "'accelfarm lock --update' writes it anew",
                        package->file, channel);
    }
    return true;
}

static bool add_packages(const Visit *visit, const EnvironmentRequest *request, Pin *pin, GError **error)
{
    if (!check_channels(visit, pin, error))
        return false;
    if (pin->declared->conda && pin->packages->len == 0) {
        g_ptr_array_unref(pin->packages);
        pin->packages = solver_solve(visit, pin->declared, pin->machine, request->fresh, error);
    }
    return pin->packages && (pin->packages->len == 0 || packages_download(visit, pin->packages, error));
}

static Pin *find_pin(const EnvironmentRequest *request, const GPtrArray *machines)
{
    list_each (const char, machine, machines) {
        Pin *pin = lock_find_environment(request->lock, request->declared, machine);
        if (pin)
            return pin;
    }
    Pin *pin = shape_new(&pin_shape);
    *pin = (Pin){shape_ref((void *)request->declared), g_strdup(machines->pdata[0]), .packages = shape_list_new()};
    return pin;
}

static bool keep(const Visit *visit, const Environment *environment, Digest *digest, GError **error)
{
    g_autoptr(json_t) encoded = shape_encode(&environment_shape, environment);
    g_autofree char *text = json_canonical(encoded);
    *digest = digest_of(text, strlen(text));
    int64_t size;
    if (!storage_size(visit->storage, visit->namespace, digest, &size, error))
        return false;
    g_autoptr(TempFile) file = size < 0 ? store_begin(visit->storage->store, error) : NULL;
    return size >= 0 || (file && temp_file_write(file, text, strlen(text), error) && web_keep(visit, file, error));
}

bool resolution_add(const Visit *visit, const EnvironmentRequest *request, json_t *order, GError **error)
{
    g_autoptr(GPtrArray) machines = list_machines(visit, request->target, error);
    g_autoptr(Pin) pin = machines ? find_pin(request, machines) : NULL;
    if (!pin || !add_packages(visit, request, pin, error))
        return false;
    Environment environment = {pin->machine, .packages = pin->packages};
    Digest digest;
    if (!keep(visit, &environment, &digest, error))
        return false;
    g_clear_pointer(&pin->targets, g_strfreev);
    return json_object_update_new(order, json_pack("{ss ss so}", "environment", digest.hex, "machine", pin->machine,
                                                   "pin", shape_encode(&pin_shape, pin))) == 0;
}
