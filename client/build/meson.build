client_sources += files('compile_database.c', 'out_file.c', 'results_text.c', 'slowest.c')
