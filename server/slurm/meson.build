server_sources += files(
    '../db/lanes.c',
    '../db/pools.c',
    '../dispatch.c',
    '../sweep.c',
    '../waiting.c',
    'batch.c',
    'launches.c',
    'prospects.c',
    'slurm.c',
    'spec.c',
)
