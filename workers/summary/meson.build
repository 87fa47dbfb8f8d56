worker_sources += files()
