package_dir = datadir / 'cmake/Accelfarm'
facts = {
    'VERSION': meson.project_version(),
    'PACKAGE_DIR': get_option('prefix') / package_dir,
    'BIN_DIR': get_option('prefix') / get_option('bindir'),
}
foreach name : ['AccelfarmConfig', 'AccelfarmConfigVersion']
    configure_file(
        input: name + '.cmake.in',
        output: name + '.cmake',
        configuration: facts,
        format: 'cmake@',
        install_dir: package_dir,
    )
endforeach
configure_file(input: 'AccelfarmBuild.cmake', output: '@PLAINNAME@', copy: true, install_dir: package_dir)

# CMake looks for packages in PREFIX/cmake, so a build folder on the PATH serves as an installation.
run_command('ln', '-sfn', 'packaging/cmake', meson.project_build_root() / 'cmake', check: true)
