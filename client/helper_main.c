#include "client/commands/commands.h"
#include "common/program.h"

int main(int argc G_GNUC_UNUSED, char **argv)
{
    program_init("accelfarm");
    return commands_run(argv + 1);
}
