embed_scripts = [find_program('python3'), files('embed_scripts.py'), '@OUTPUT@', '@INPUT@']

target_names = []
target_stems = []
foreach row : import('fs').read('project/targets.def').split('\n')
    if row.startswith('TARGET(')
        target_names += row.split('"')[1]
        target_stems += row.split('(')[1].split(',')[0]
    endif
endforeach

# The launcher links this much, and may not load libcurl or libcrypto.
base_sources = files(
    'attest/dsse.c',
    'attest/key.c',
    'attest/provenance.c',
    'base/bundle.c',
    'base/child.c',
    'base/error.c',
    'base/folders.c',
    'base/fs.c',
    'base/git_program.c',
    'base/json.c',
    'base/latch.c',
    'base/parallel_for.c',
    'base/path.c',
    'base/program.c',
    'base/shape.c',
    'base/text.c',
    'compilers/command_line.c',
    'compilers/file_kind.c',
    'compilers/fortran.c',
    'compilers/macros.c',
    'compilers/source_text.c',
    'compilers/traits.c',
    'content/batch.c',
    'content/digest.c',
    'content/digest_memo.c',
    'content/history.c',
    'content/store.c',
    'content/temp_file.c',
    'content/tree.c',
    'content/trim.c',
    'net/api_json.c',
    'net/config.c',
    'net/reply.c',
    'net/transfer.c',
    'net/wire.c',
    'observe/explain.c',
    'observe/holds.c',
    'observe/nearest.c',
    'observe/observation.c',
    'observe/record.c',
    'project/artifact.c',
    'project/environment.c',
    'project/fetch.c',
    'project/footprint.c',
    'project/job_settings.c',
    'project/lock.c',
    'project/manifest.c',
    'project/pin.c',
    'project/survey.c',
    'project/target.c',
    'project/toolchain.c',
    'project/wrapper.c',
    'project/lineage.c',
    'project/plain_call.c',
    'project/wrapper_call.c',
)
base_libraries = [dependency('glib-2.0', version: '>= 2.74'), dependency('jansson'), dependency('libsodium'), dependency('libcrypto')]
# Only their headers, since the launcher links them statically.
base_dependencies = []
foreach library : base_libraries
    base_dependencies += library.partial_dependency(compile_args: true)
endforeach
base_library = static_library('base', base_sources, dependencies: base_dependencies, include_directories: root)
base = declare_dependency(link_with: base_library, dependencies: base_dependencies, include_directories: root)

# What watches a run, on a worker or on the caller's machine.
observer_sources = files(
    'observe/calls.c',
    'observe/chance.c',
    'observe/interpreter.c',
    'observe/observer.c',
    'observe/trace.c',
    'observe/trace_adoption.c',
    'observe/trace_observation.c',
    'observe/unit_fs.c',
    'observe/verdict.c',
)
observer_dependencies = [base, dependency('libseccomp', version: '>= 2.5', static: true)]
observer_library = static_library('observer', observer_sources, dependencies: observer_dependencies)
observer = declare_dependency(link_with: observer_library, dependencies: observer_dependencies)

common_sources = files(
    'attest/certificate.c',
    'base/secrets.c',
    'content/archive_index.c',
    'content/cache_key.c',
    'net/acceptor.c',
    'net/api.c',
    'net/api_failure.c',
    'net/authorities.c',
    'net/compression_choice.c',
    'net/field.c',
    'net/http_proxy.c',
    'net/relay.c',
    'net/signature.c',
    'net/slow_call.c',
    'net/zstd_stream.c',
)
common_dependencies = [base, base_libraries, dependency('libcurl', version: '>= 7.87'), dependency('libzstd')]
common_library = static_library('common', common_sources, dependencies: common_dependencies)
common = declare_dependency(link_with: common_library, dependencies: common_dependencies)

# The client does without it, and so starts sooner.
archive_dependencies = [base, base_libraries, dependency('libarchive', required: get_option('daemon') or get_option('worker'), disabler: true)]
archive_library = static_library('archive_reader', 'content/archive_reader.c', dependencies: archive_dependencies)
archive_reader = declare_dependency(link_with: archive_library, dependencies: archive_dependencies)
