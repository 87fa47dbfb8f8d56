#include "server/slurm/slurm.h"

struct Slurm {
    const Farm *farm;
};

Slurm *slurm_start(const Farm *farm, Words specs G_GNUC_UNUSED, const char *state G_GNUC_UNUSED,
                   GError **error G_GNUC_UNUSED)
{
    return g_memdup2(&(Slurm){farm}, sizeof(Slurm));
}

void slurm_stop(Slurm *slurm)
{
    g_free(slurm);
}

json_t *slurm_describe(const Farm *farm G_GNUC_UNUSED, const char *namespace G_GNUC_UNUSED,
                       GError **error G_GNUC_UNUSED)
{
    return json_array();
}
