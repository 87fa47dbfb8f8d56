server_sources += files('allowance.c', 'crowd.c', 'rates.c', 'tree_weight.c')
