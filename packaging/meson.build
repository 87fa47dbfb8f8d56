datadir = get_option('datadir')
install_subdir('../docs', install_dir: datadir / 'doc/accelfarm', strip_directory: true)
subdir('cmake')

services = (get_option('daemon') ? ['accelfarmd'] : []) + (get_option('worker') ? ['accelfarm-worker'] : [])
also_runs = {'x86_64': 'x86', 'aarch64': 'arm', 's390x': 's390'}.get(host_machine.cpu_family(), '')
foreach name : services
    configure_file(
        input: 'systemd' / name + '.service.in',
        output: name + '.service',
        configuration: {'bindir': get_option('prefix') / get_option('bindir'), 'also_runs': also_runs},
        install_dir: get_option('unitdir'),
    )
    install_data('systemd' / name + '.conf', install_dir: 'lib/sysusers.d')
endforeach
if get_option('worker')
    install_data('apparmor/accelfarm-worker.apparmor', 'apparmor/allow-sandbox', install_dir: datadir / 'accelfarm')
endif

# These are written from each program's --help, which a cross build cannot ask for.
if meson.is_cross_build()
    subdir_done()
endif
foreach name : ['accelfarm'] + services
    section = name == 'accelfarm' ? '1' : '8'
    custom_target(
        name + '-manual',
        input: [get_variable(name.underscorify()), 'manual' / name + '.' + section + '.in', '../docs/accelfarm.schema.json'],
        output: [name + '.' + section, name, '_' + name, name + '.fish'],
        command: [find_program('python3'), '-B', files('manual/generate.py'), '@INPUT@', meson.project_version(), '@OUTPUT@'],
        depends: helper,
        depend_files: files('manual/completions.py', 'manual/help_text.py', 'manual/man_page.py'),
        install: true,
        install_dir: [
            get_option('mandir') / 'man' + section,
            datadir / 'bash-completion/completions',
            get_option('zshdir'),
            datadir / 'fish/vendor_completions.d',
        ],
    )
endforeach
