server_sources += files('slurm.c', '../waiting.c')
