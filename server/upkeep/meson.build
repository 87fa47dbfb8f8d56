server_sources += files('check.c', 'evictor.c', 'janitor.c', 'mirrors.c')
