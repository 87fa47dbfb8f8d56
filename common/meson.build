# The launcher links this much, and may not load libcurl or libcrypto.
base_sources = files(
    'api_json.c',
    'artifact.c',
    'base/shape.c',
    'batch.c',
    'compilers/command_line.c',
    'compilers/traits.c',
    'config.c',
    'digest.c',
    'digest_memo.c',
    'dsse.c',
    'error.c',
    'fs.c',
    'git_program.c',
    'hasher.c',
    'history.c',
    'json.c',
    'key.c',
    'latch.c',
    'manifest.c',
    'path.c',
    'program.c',
    'project/wrapper.c',
    'provenance.c',
    'store.c',
    'survey.c',
    'target.c',
    'temp_file.c',
    'text.c',
    'toolchain.c',
    'transfer.c',
    'tree.c',
    'trim.c',
    'unit/explain.c',
    'unit/observation.c',
    'unit/record.c',
    'unit/reply.c',
    'unit/wire.c',
)
base_dependencies = [dependency('glib-2.0', version: '>= 2.74'), dependency('jansson'), dependency('libsodium')]
crypto = dependency('libcrypto')
base_dependencies += crypto.partial_dependency(compile_args: true)
base_library = static_library('base', base_sources, dependencies: base_dependencies, include_directories: root)
base = declare_dependency(link_with: base_library, dependencies: base_dependencies, include_directories: root)

common_sources = files(
    'api.c',
    'api_failure.c',
    'cache_key.c',
    'field.c',
    'http_proxy.c',
    'listing.c',
    'pace.c',
    'secrets.c',
    'signature.c',
    'squeeze.c',
    'unit/relay.c',
)
common_dependencies = [base, crypto, dependency('libcurl', version: '>= 7.83'), dependency('libzstd')]
common_library = static_library('common', common_sources, dependencies: common_dependencies)
common = declare_dependency(link_with: common_library, dependencies: common_dependencies)
