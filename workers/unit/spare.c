#include "workers/unit/spare.h"

#include "common/fs.h"

Spare *spare_start(const Worker *worker, const json_t *grant)
{
    g_autofree char *name = text_random_hex(8);
    g_autoptr(Spare) spare = g_new(Spare, 1);
    *spare =
        (Spare){toolbox_current(worker->toolbox), NULL, json_object_get(json_object_get(grant, "request"), "terminal"),
                g_build_filename(worker->workspaces, name, NULL), NULL};
    spare->toolchain = inventory_find(spare->inventory, json_text(grant, "toolchain"));
    if (!spare->toolchain || mkdir(spare->workspace, 0755) < 0 || !sandbox_give(AT_FDCWD, spare->workspace, NULL))
        return NULL;
    spare->sandbox = sandbox_new_in(spare->workspace, spare->toolchain->hidden);
    sandbox_offer_quick_realpath(spare->sandbox);
    toolchain_mount(spare->toolchain, spare->sandbox);
    return sandbox_start(spare->sandbox, spare->terminal ? STDERR_TERMINAL : STDERR_PIPE, NULL)
               ? g_steal_pointer(&spare)
               : NULL;
}

void spare_free(Spare *spare)
{
    g_clear_pointer(&spare->sandbox, sandbox_free);
    fs_remove(AT_FDCWD, spare->workspace, NULL);
    inventory_unref(spare->inventory);
    g_free(spare->workspace);
    g_free(spare);
}
