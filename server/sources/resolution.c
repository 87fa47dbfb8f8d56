#include "server/sources/resolution.h"

#include "common/project/lock.h"
#include "server/db/blobs.h"
#include "server/db/environments.h"
#include "server/db/workers.h"
#include "server/sources/packages.h"
#include "server/sources/pushed.h"
#include "server/sources/registry.h"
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
        g_autoptr(Pin) earlier = lock_find_earlier_environment(request->lock, request->name, pin->machine);
        pin->packages =
            solver_solve(visit, pin->declared, pin->machine, earlier ? earlier->packages : NULL, request->fresh, error);
    }
    return pin->packages && (pin->packages->len == 0 || packages_download(visit, pin->packages, error));
}

static Pin *find_pin(const EnvironmentRequest *request, const char *machine)
{
    Pin *pin = lock_find_environment(request->lock, request->declared, machine);
    if (pin)
        return pin;
    pin = shape_new(&pin_shape);
    *pin = (Pin){shape_ref((void *)request->declared), g_strdup(machine), .packages = shape_list_new()};
    return pin;
}

/* A CPU that the lock has a pin for comes first. */
static void prefer_pinned(const EnvironmentRequest *request, GPtrArray *machines)
{
    list_each (const char, machine, machines) {
        g_autoptr(Pin) pin = lock_find_environment(request->lock, request->declared, machine);
        if (pin) {
            g_ptr_array_insert(machines, 0, g_ptr_array_steal_index(machines, machine_index));
            return;
        }
    }
}

static Image *find_image(const Visit *visit, const EnvironmentRequest *request, Pin *pin, GError **error)
{
    const char *reference = pin->declared->image;
    g_autoptr(Pin) earlier =
        pin->image ? shape_ref(pin) : lock_find_earlier_environment(request->lock, request->name, pin->machine);
    const char *pinned = earlier && g_strcmp0(earlier->declared->image, reference) == 0 ? earlier->image : NULL;
    Image *image = g_str_has_prefix(reference, "sha256:")
                       ? pushed_read(visit, reference, pin->machine, error)
                       : registry_pull(visit, reference, pinned, pin->machine, error);
    if (!image) {
        g_prefix_error(error, "%s%s: ", reference, pinned ? ", as " LOCK_NAME " pins it" : "");
        return NULL;
    }
    g_free(pin->image);
    pin->image = g_strconcat("sha256:", image->manifest.hex, NULL);
    return image;
}

/* For the first of the CPUs that the image is for. Sets `*image`, where one is declared. */
static Pin *choose_pin(const Visit *visit, const EnvironmentRequest *request, Image **image, GError **error)
{
    g_autoptr(GPtrArray) machines = list_machines(visit, request->target, error);
    prefer_pinned(request, machines);
    list_each (const char, machine, machines) {
        g_autoptr(Pin) pin = find_pin(request, machine);
        g_autoptr(GError) cause = NULL;
        if (!pin->declared->image || (*image = find_image(visit, request, pin, &cause)))
            return g_steal_pointer(&pin);
        if (!error_is(cause, FARM_ERROR_NO_TOOLCHAIN) || machine_index == machines->len - 1)
            return fail_with_null(error, &cause);
    }
    return NULL;
}

static bool note_use(const Visit *visit, const Digest *digest, const Environment *environment, const Pin *pin,
                     GError **error)
{
    g_autoptr(GPtrArray) blobs = environment_blobs(environment);
    /* Asking also holds them until the job is queued. */
    g_autoptr(GPtrArray) missing = storage_missing(visit->storage, visit->namespace, NULL, blobs, error);
    g_autoptr(json_t) rows =
        !missing ? NULL : blobs_find(visit->storage->db, visit->namespace, text_list_words(blobs), blobs->len, error);
    int64_t size = 0;
    list_each (const char, hex, rows ? blobs : NULL) {
        if (!json_object_get(rows, hex))
            return fail(error, FARM_ERROR_TOO_LARGE,
                        "the store evicted part of it to make room for the rest; raise --max-size, or free the disk");
        size += json_int(json_object_get(rows, hex), "size");
    }
    g_autoptr(json_t) description =
        json_pack("{so ss ss* si}", "declared", shape_encode(&declaration_shape, pin->declared), "machine",
                  pin->machine, "image", pin->image, "packages", (int)pin->packages->len);
    return rows && environments_note(visit->storage->db, visit->namespace, digest->hex, description, size, error);
}

bool resolution_add(const Visit *visit, const EnvironmentRequest *request, json_t *order, GError **error)
{
    g_autoptr(Image) image = NULL;
    g_autoptr(Pin) pin = choose_pin(visit, request, &image, error);
    if (!pin || !add_packages(visit, request, pin, error))
        return false;
    g_autoptr(GPtrArray) layers = image ? image_layer_digests(image) : NULL;
    Environment environment = {pin->machine, pin->image, layers ? (GStrv)text_list_words(layers) : NULL,
                               image ? image->variables : NULL, pin->packages};
    g_autoptr(json_t) encoded = shape_encode(&environment_shape, &environment);
    Digest digest;
    if (!web_keep_json(visit, encoded, &digest, error) || !note_use(visit, &digest, &environment, pin, error))
        return false;
    g_clear_pointer(&pin->targets, g_strfreev);
    return json_object_update_new(order, json_pack("{ss ss so}", "environment", digest.hex, "machine", pin->machine,
                                                   "pin", shape_encode(&pin_shape, pin))) == 0;
}
