#include "common/program.h"
#include "server/daemon.h"

int main(int argc G_GNUC_UNUSED, char **argv)
{
    program_init("accelfarmd");
    g_autoptr(GError) error = NULL;
    g_autoptr(Options) options = options_parse(argv, &error);
    return options && daemon_run(options, latch_for_signals(), &error) ? 0 : program_fail(error);
}
