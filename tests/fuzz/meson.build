targets = {
    'batch': common,
    'archive_index': common,
    'manifest': common,
    'observation': common,
    'signature': common,
    'tree': common,
    'depfile': client,
    'include_scan': client,
    'bazel': server,
    'url': server,
    'junit': worker,
    'summary': worker,
}
driver = static_library('fuzz', 'fuzz.c', get_option('fuzz') ? [] : 'replay.c', dependencies: common)
foreach name, uses : targets
    program = executable(
        name,
        name + '.c',
        link_whole: driver,
        link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
        dependencies: uses,
    )
    if not get_option('fuzz')
        test('corpus-' + name, program, args: meson.current_source_dir() / 'corpus' / name, protocol: 'tap')
    endif
endforeach
