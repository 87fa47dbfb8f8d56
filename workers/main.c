#include "common/base/program.h"
#include "workers/worker.h"

#include <curl/curl.h>

int main(int argc G_GNUC_UNUSED, char **argv)
{
    program_init("accelfarm-worker");
    curl_global_init(CURL_GLOBAL_DEFAULT);
    g_autoptr(GError) error = NULL;
    g_autoptr(Options) options = options_parse(argv, &error);
    Latch *drain, *stop = latch_for_signals_after_drain(&drain);
    return options && worker_run(options, drain, stop, &error) ? 0 : program_fail(error);
}
