#include "common/program.h"
#include "server/daemon.h"
#include "server/upkeep/check.h"

int main(int argc G_GNUC_UNUSED, char **argv)
{
    program_init("accelfarmd");
    g_autoptr(GError) error = NULL;
    g_autoptr(Options) options = options_parse(argv, &error);
    if (!options)
        return program_fail(error);
    bool done = options->check ? check_state(options->state, &error) : daemon_run(options, latch_for_signals(), &error);
    return done ? 0 : program_fail(error);
}
