worker_sources = files(
    'farm/blob_cache.c',
    'farm/lease.c',
    'farm/session.c',
    'farm/task.c',
    'job/flags.c',
    'job/job.c',
    'job/wrappers.c',
    'options.c',
    'recipes/plan.c',
    'recipes/recipes.c',
    'recipes/selection.c',
    'recipes/sources.c',
    'sandbox/filter.c',
    'sandbox/launch.c',
    'sandbox/sandbox.c',
    'sandbox/supervisor.c',
    'sandbox/usage.c',
    'sandbox/view.c',
    'slot.c',
    'stages/checkout.c',
    'stages/environment.c',
    'stages/execute.c',
    'stages/outputs.c',
    'stages/script.c',
    'stages/verify.c',
    'summary/amdgpu.c',
    'summary/elf.c',
    'summary/gpu_code.c',
    'summary/instruction_sets.c',
    'summary/span.c',
    'summary/summary.c',
    'targets/embed.c',
    'targets/targets.c',
    'toolchains/contents.c',
    'toolchains/inventory.c',
    'toolchains/site.c',
    'toolchains/stamp.c',
    'toolchains/toolbox.c',
    'toolchains/toolchain.c',
    'unit/effects.c',
    'unit/gateway.c',
    'unit/gateway_results.c',
    'unit/job_blobs.c',
    'unit/unit.c',
    'unit/unit_root.c',
    'unit/warm_sandbox.c',
    'worker.c',
)
subdir('fetch')
subdir('summary')
foreach stem : target_stems
    worker_sources += files('targets' / stem + '.c')
endforeach
worker_scripts = custom_target(
    input: files(
        'recipes/build_systems.sh',
        'stages/prologue.sh',
        'stages/repositories.sh',
        'summary/disassemble.sh',
        'targets/gcc_family.sh',
        'toolchains/probe.sh',
    ),
    output: 'scripts.c',
    command: [find_program('python3'), files('embed_scripts.py'), '@OUTPUT@', '@INPUT@'],
)
worker_dependencies = [observer, common, dependency('liblz4'), dependency('libzstd')] + fetch_dependencies
worker_library = static_library('worker', worker_sources, worker_scripts, dependencies: worker_dependencies)
worker = declare_dependency(link_with: worker_library, dependencies: worker_dependencies)
