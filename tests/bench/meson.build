executable('queue_load', 'queue_load.c', dependencies: common)
