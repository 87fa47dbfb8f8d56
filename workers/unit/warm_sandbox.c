#include "workers/unit/warm_sandbox.h"

#include "common/base/fs.h"

WarmSandbox *warm_sandbox_start(const Worker *worker, const Grant *grant)
{
    g_autofree char *name = text_random_hex(8);
    g_autoptr(WarmSandbox) warm = g_new(WarmSandbox, 1);
    const char *environment = json_text(grant->request, "environment");
    *warm =
        (WarmSandbox){environment ? NULL : toolbox_current(worker->toolbox),
                      environment ? roots_peek(worker->roots, environment) : NULL, NULL,
                      json_object_get(grant->request, "terminal"), g_build_filename(worker->workspaces, name, NULL)};
    warm->toolchain = warm->root        ? root_toolchain(warm->root, grant->request, NULL)
                      : warm->inventory ? inventory_find(warm->inventory, grant->toolchain)
                                        : NULL;
    if (!warm->toolchain || mkdir(warm->workspace, 0755) < 0 || !sandbox_give(AT_FDCWD, warm->workspace, NULL))
        return NULL;
    warm->sandbox = toolchain_sandbox(warm->toolchain, warm->workspace);
    toolchain_mount(warm->toolchain, warm->sandbox);
    sandbox_offer_quick_realpath(warm->sandbox);
    return sandbox_start(warm->sandbox, warm->terminal ? STDERR_TERMINAL : STDERR_PIPE, NULL) ? g_steal_pointer(&warm)
                                                                                              : NULL;
}

void warm_sandbox_free(WarmSandbox *warm)
{
    g_clear_pointer(&warm->sandbox, sandbox_free);
    fs_remove(AT_FDCWD, warm->workspace, NULL);
    g_clear_pointer(&warm->inventory, inventory_unref);
    g_clear_pointer(&warm->root, root_release);
    g_free(warm->workspace);
    g_free(warm);
}
