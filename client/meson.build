client_sources = files(
    'build/display.c',
    'build/follow.c',
    'build/holds_text.c',
    'build/install.c',
    'build/log_text.c',
    'build/project.c',
    'build/request.c',
    'build/run.c',
    'cli.c',
    'commands/build.c',
    'commands/cancel.c',
    'commands/commands.c',
    'commands/doctor.c',
    'commands/fetch.c',
    'commands/init.c',
    'commands/jobs.c',
    'commands/key.c',
    'commands/login.c',
    'commands/logs.c',
    'commands/status.c',
    'commands/targets.c',
    'commands/verify.c',
    'folder/ignore.c',
    'folder/snapshot.c',
)
client_dependencies = [common, dependency('libgit2')]
client_library = static_library('client', client_sources, dependencies: client_dependencies)
client = declare_dependency(link_with: client_library, dependencies: client_dependencies)
