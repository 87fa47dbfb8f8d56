server_sources += files('check.c', 'evictor.c', 'health.c', 'janitor.c', 'mirrors.c', 'move.c', 'needs.c', 'retention.c', 'retire.c', 'shares.c', 'uses.c')
