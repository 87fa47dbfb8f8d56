server_sources += files('check.c', 'evictor.c', 'janitor.c', 'mirrors.c', 'move.c', 'needs.c', 'uses.c')
