#include "workers/toolchains/toolbox.h"

#include <poll.h>

/* How often to look for what the kernel does not report: new installations, and links that now lead elsewhere. */
#define LOOK_MILLISECONDS 5000
/* An installation comes as a burst of changes. */
#define SETTLE_MILLISECONDS 300

struct Toolbox {
    Search search;
    ReadOptions reading;
    Latch *changed;
    Latch *stop;
    Latch *hurry;
    GThread *thread;
    GMutex lock;
    GCond renewed;
    Inventory *inventory; /* only the toolbox's thread replaces it */
    bool outdated;
};

static bool is_outdated(const Toolbox *toolbox)
{
    g_autoptr(GPtrArray) sites = sites_find(&toolbox->search, NULL);
    Digest now = sites_digest(sites), then = sites_digest(toolbox->inventory->sites);
    Stamps *stamps = toolbox->inventory->stamps;
    return !digest_equal(&now, &then) || !view_is_current(toolbox->inventory->view) || stamps_changed(stamps) ||
           stamps_recheck(stamps);
}

static void publish(Toolbox *toolbox, Inventory *inventory)
{
    g_autoptr(Inventory) old = NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&toolbox->lock);
    toolbox->outdated = !inventory;
    if (inventory) {
        old = toolbox->inventory;
        toolbox->inventory = inventory;
        g_cond_broadcast(&toolbox->renewed);
    }
    latch_set(toolbox->changed);
}

static void renew(Toolbox *toolbox)
{
    latch_clear(toolbox->hurry);
    publish(toolbox, inventory_take(&toolbox->search, &toolbox->reading, NULL));
}

static void *keep_current(void *data)
{
    Toolbox *toolbox = data;
    if (stamps_are_partial(toolbox->inventory->stamps))
        renew(toolbox);
    while (!latch_is_set(toolbox->stop)) {
        struct pollfd events[] = {{latch_fd(toolbox->stop), POLLIN, 0},
                                  {latch_fd(toolbox->hurry), POLLIN, 0},
                                  {stamps_fd(toolbox->inventory->stamps), POLLIN, 0}};
        poll(events, G_N_ELEMENTS(events), LOOK_MILLISECONDS);
        if (events[0].revents || (!events[1].revents && !is_outdated(toolbox)))
            continue;
        publish(toolbox, NULL);
        if (latch_wait(toolbox->stop, SETTLE_MILLISECONDS))
            break;
        g_message("files of the toolchains changed; probing again");
        renew(toolbox);
    }
    return NULL;
}

Toolbox *toolbox_open(const Search *search, DigestMemo *memo, const Latch *cancel, Latch *changed, GError **error)
{
    Inventory *inventory = inventory_take(search, &(ReadOptions){memo, cancel, .is_urgent = true}, error);
    if (!inventory)
        return NULL;
    Toolbox *toolbox = g_new(Toolbox, 1);
    *toolbox = (Toolbox){*search,
                         {memo, cancel},
                         changed,
                         latch_new(),
                         latch_new(),
                         .inventory = inventory,
                         .outdated = stamps_are_partial(inventory->stamps)};
    g_mutex_init(&toolbox->lock);
    g_cond_init(&toolbox->renewed);
    toolbox->thread = g_thread_new("toolbox", keep_current, toolbox);
    return toolbox;
}

void toolbox_free(Toolbox *toolbox)
{
    latch_set(toolbox->stop);
    g_thread_join(toolbox->thread);
    inventory_unref(toolbox->inventory);
    latch_free(toolbox->stop);
    latch_free(toolbox->hurry);
    g_cond_clear(&toolbox->renewed);
    g_mutex_clear(&toolbox->lock);
    g_free(toolbox);
}

Inventory *toolbox_latest(Toolbox *toolbox)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&toolbox->lock);
    return inventory_ref(toolbox->inventory);
}

Inventory *toolbox_current(Toolbox *toolbox)
{
    int64_t asked_at = g_get_monotonic_time();
    g_mutex_lock(&toolbox->lock);
    g_autoptr(Inventory) inventory = inventory_ref(toolbox->inventory);
    bool outdated = toolbox->outdated;
    g_mutex_unlock(&toolbox->lock);
    if (!outdated && !stamps_changed(inventory->stamps))
        return g_steal_pointer(&inventory);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&toolbox->lock);
    while (toolbox->inventory->taken_at < asked_at) {
        latch_set(toolbox->hurry);
        g_cond_wait(&toolbox->renewed, &toolbox->lock);
    }
    return inventory_ref(toolbox->inventory);
}

bool toolbox_still_has(Toolbox *toolbox, const Toolchain *toolchain)
{
    g_autoptr(Inventory) inventory = toolbox_current(toolbox);
    const Toolchain *now = inventory_find(inventory, toolchain->selector);
    return now && digest_equal(&now->history, &toolchain->history) &&
           json_equal(now->description, toolchain->description);
}

json_t *toolbox_describe(Toolbox *toolbox)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&toolbox->lock);
    json_t *list = json_array();
    list_each (const Toolchain, toolchain, toolbox->inventory->toolchains) {
        json_array_append_new(list, json_deep_copy(toolchain->description));
        /* Without their stamps, toolchains take work but answer nothing from the cache. */
        if (toolbox->outdated)
            json_object_del(json_array_get(list, toolchain_index), "stamp");
    }
    return list;
}
