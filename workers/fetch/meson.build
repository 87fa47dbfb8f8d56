worker_sources += files()
fetch_dependencies = []
