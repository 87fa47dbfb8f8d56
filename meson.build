project(
    'accelfarm',
    'c',
    version: '0.1.0',
    meson_version: '>= 1.0',
    default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

add_project_arguments(
    '-D_GNU_SOURCE',
    '-DACCELFARM_VERSION="@0@"'.format(meson.project_version()),
    '-Wshadow',
    '-Wformat=2',
    '-Wvla',
    '-Wmissing-prototypes',
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong',
    language: 'c',
)
if get_option('fuzz')
    add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
root = include_directories('.')

subdir('common')
subdir('client')
# Whatever depends on a part that is left out is left out too.
server = disabler()
worker = disabler()
if get_option('daemon')
    subdir('server')
endif
if get_option('worker')
    subdir('workers')
endif

glib_order = []
if get_option('tests')
    subdir('tests/threads')
endif

# A static launcher starts soonest, and runs on any system and in any sandbox. Sanitizers need the loader.
is_static = get_option('b_sanitize') == 'none' and not get_option('fuzz')
# What Debian 12's tools link with -static-pie for s390x crashes at its start.
link_statically = host_machine.cpu_family() == 's390x' ? '-static' : '-static-pie'

# The programs find each other side by side, so they are all built here.
accelfarm = executable(
    'accelfarm',
    'client/main.c',
    'client/launcher/relayed_api.c',
    is_static ? 'client/launcher/static_libc.c' : [],
    # Loading libcrypto would take as long as a hit does, and the others a quarter of that.
    dependencies: [
        dependency('glib-2.0', static: is_static),
        dependency('jansson', static: is_static),
        dependency('libsodium', static: true),
        launcher,
        dependency('libcrypto', static: true),
    ],
    override_options: is_static ? ['b_pie=false'] : [],
    c_args: '-fPIE',
    link_args: is_static ? link_statically : [],
    link_whole: glib_order,
    install: true,
)
executable(
    'accelfarm-start',
    'client/start_main.c',
    dependencies: base.partial_dependency(includes: true, compile_args: true),
    override_options: ['b_sanitize=none', 'b_pie=false'],
    c_args: '-fPIE',
    link_args: link_statically,
    install: true,
    install_dir: 'libexec/accelfarm',
)
helper = executable(
    'accelfarm-helper',
    'client/helper_main.c',
    dependencies: client,
    link_whole: glib_order,
    install: true,
    install_dir: 'libexec/accelfarm',
)
accelfarmd = executable('accelfarmd', 'server/main.c', dependencies: server, link_whole: glib_order, install: true)
accelfarm_worker = executable('accelfarm-worker', 'workers/main.c', dependencies: worker, link_whole: glib_order, install: true)
executable(
    'accelfarm-entry',
    'workers/entry_main.c',
    'workers/sandbox/entry_outside.c',
    dependencies: worker.partial_dependency(includes: true),
    # It runs under the sandbox's limits and the observer, where a sanitizer's own work would show.
    override_options: ['b_sanitize=none', 'b_pie=false'],
    c_args: '-fPIE',
    link_args: link_statically,
    install: true,
    install_dir: 'libexec/accelfarm',
)
shared_module(
    'accelfarm-realpath',
    'workers/sandbox/quick_realpath.c',
    dependencies: worker.partial_dependency(includes: true),
    name_prefix: '',
    name_suffix: 'preload',
    # Compilers load it, and they have no sanitizer's runtime.
    override_options: ['b_sanitize=none'],
    install: true,
    install_dir: 'libexec/accelfarm',
)

shared_module(
    'accelfarm-ninja',
    'workers/job/ninja_offers.c',
    'workers/job/ninja_preload.c',
    'workers/job/ninja_steps.c',
    dependencies: worker.partial_dependency(includes: true),
    name_prefix: '',
    name_suffix: 'preload',
    override_options: ['b_sanitize=none', 'b_lundef=false'],
    c_args: ['-fno-stack-protector', '-U_FORTIFY_SOURCE'],
    link_args: '-nostdlib',
    install: true,
    install_dir: 'libexec/accelfarm',
)

subdir('packaging')
if get_option('tests')
    subdir('tests/unit')
    subdir('tests/fuzz')
    subdir('tests/bench')
endif
