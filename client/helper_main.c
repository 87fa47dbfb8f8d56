#include "client/commands/commands.h"
#include "client/launcher/agent.h"
#include "client/launcher/agent_main.h"
#include "common/base/program.h"

int main(int argc G_GNUC_UNUSED, char **argv)
{
    program_init("accelfarm");
    return g_strcmp0(argv[1], AGENT_ARGUMENT) == 0 ? agent_main() : commands_run(argv + 1);
}
