server_sources += files('bucket.c', 'copies.c', 'roster.c', 's3.c')
