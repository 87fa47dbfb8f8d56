server_sources += files('bucket.c', 'copies.c', 's3.c')
