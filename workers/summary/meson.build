worker_sources += files(
    '../stages/built_files.c',
    '../stages/compile_commands.c',
    '../stages/output_choice.c',
    '../stages/workspace.c',
    'archive.c',
    'bitcode.c',
    'farm_only.c',
    'junit.c',
)
