#include "server/sources/tool.h"

#include "common/base/bounds.h"
#include "common/base/child.h"

GBytes *tool_run(const Visit *visit, const Tool *tool, char **complaint, GError **error)
{
    Words arguments = tool->arguments;
    g_autofree char *program = g_find_program_in_path(*arguments);
    if (!program)
        return fail_null(error, FARM_ERROR_SOURCE, "accelfarmd needs %s for this, and finds none in its PATH; %s",
                         *arguments,
                         g_str_equal(*arguments, "skopeo")
                             ? "install the package skopeo there, or send the image with 'accelfarm env push'"
                             : "unpack bin/micromamba from conda-forge's package micromamba into /usr/local there");
    g_autoptr(GPtrArray) environment = text_list_of(tool->variables);
    strv_each (name, WORDS("HOME", "TMPDIR", "XDG_RUNTIME_DIR"))
        text_list_add_printf(environment, "%s=%s", name, tool->home);
    strv_each (name, WORDS("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "http_proxy", "https_proxy", "all_proxy",
                           "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"))
        if (g_getenv(name))
            text_list_add_printf(environment, "%s=%s", name, g_getenv(name));
    Child child = {
        arguments,         text_list_words(environment), .limit = 32 * MIB, visit->deadline, visit->stop, tool->home,
        tool->largest_file};
    return child_run(&child, complaint, error);
}
