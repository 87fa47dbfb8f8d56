worker_sources += files(
    '../stages/built_files.c',
    '../stages/compile_commands.c',
    '../stages/output_choice.c',
    '../stages/workspace.c',
    'archive.c',
    'bitcode.c',
    'farm_only.c',
    'junit.c',
    'wheel.c',
)
worker_sources += custom_target(
    input: files(
        '../recipes/wheel_backends.py',
        '../recipes/wheel_build.py',
        '../recipes/wheel_install.py',
        '../recipes/wheel_parallel.py',
        '../recipes/wheel_requirements.py',
        '../recipes/wheel_site.py',
        '../recipes/wheel_torch.py',
    ),
    output: 'wheel_scripts.c',
    command: [find_program('python3'), files('../embed_scripts.py'), '@OUTPUT@', '@INPUT@'],
)
fetch_dependencies += dependency('libarchive')
