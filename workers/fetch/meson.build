worker_sources += files(
    'authority.c',
    'git_server.c',
    'http.c',
    'ledger.c',
    'loopback.c',
    'proxy.c',
    'settings.c',
    'stream.c',
)
worker_sources += custom_target(
    input: files('git_bridge.sh', 'git_wrapper.sh'),
    output: 'fetch_scripts.c',
    command: [find_program('python3'), files('../embed_scripts.py'), '@OUTPUT@', '@INPUT@'],
)
fetch_dependencies = [dependency('libssl'), dependency('zlib')]
