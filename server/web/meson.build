server_sources += files('../activity.c')
