# The launcher links this much, and may not load libcurl or libcrypto.
base_sources = files(
    'artifact.c',
    'config.c',
    'digest.c',
    'digest_memo.c',
    'dsse.c',
    'error.c',
    'fs.c',
    'git_program.c',
    'history.c',
    'json.c',
    'key.c',
    'latch.c',
    'manifest.c',
    'path.c',
    'program.c',
    'provenance.c',
    'store.c',
    'survey.c',
    'target.c',
    'temp_file.c',
    'text.c',
    'tree.c',
)
base_dependencies = [dependency('glib-2.0', version: '>= 2.74'), dependency('jansson'), dependency('libsodium')]
base_library = static_library('base', base_sources, dependencies: base_dependencies, include_directories: root)
base = declare_dependency(link_with: base_library, dependencies: base_dependencies, include_directories: root)

common_sources = files('api.c', 'batch.c', 'field.c', 'hasher_openssl.c', 'signature.c', 'transfer.c')
common_dependencies = [base, dependency('libcrypto'), dependency('libcurl', version: '>= 7.83')]
common_library = static_library('common', common_sources, dependencies: common_dependencies)
common = declare_dependency(link_with: common_library, dependencies: common_dependencies)
