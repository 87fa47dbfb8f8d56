#include "common/base/program.h"
#include "server/daemon.h"
#include "server/upkeep/commands.h"
#include "server/upkeep/portable.h"

#include <curl/curl.h>
#include <sys/stat.h>

static bool run(const Options *options, GError **error)
{
    if (!options->command)
        return daemon_run(options, latch_for_signals(), error);
    if (g_str_equal(options->command, "check"))
        return check_farm(&options->places, error);
    if (g_str_equal(options->command, "pack"))
        return portable_pack(options->subject, error);
    if (g_str_equal(options->command, "retire"))
        return retire_database(&options->places, options->subject, error);
    return g_str_equal(options->command, "move") ? move_farm(&options->places, error)
                                                 : rotate_secret(&options->places, options->subject, error);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    program_init("accelfarmd");
    curl_global_init(CURL_GLOBAL_DEFAULT);
    umask(077);
    g_autoptr(GError) error = NULL;
    g_autoptr(Options) options = options_parse(argv, &error);
    return options && run(options, &error) ? 0 : program_fail(error);
}
