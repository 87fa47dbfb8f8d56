/* What a worker must know to build for a target. Each file in workers/targets fills one in, and the folders before that
 * one reach it only through this table. */
#pragma once

#include "common/project/job_settings.h"
#include "common/project/target.h"

typedef struct Job Job;
typedef struct Plan Plan;
typedef struct Source Source;

/* One kind of toolchain. */
typedef struct {
    const char *name;
    const char *marker; /* a file in its bin/ */
    Words places;       /* patterns for where it is installed, besides /usr and the PATH */
    Words probe;        /* pieces of shell, run after probe.sh, that print its facts */
} Driver;

/* Any of the functions may be NULL, except that a target with kernels needs add_kernel_flags and compile_kernel. */
typedef struct {
    const char *name;
    const Driver *drivers; /* the preferred first; ends with an empty row */
    Words default_arch;
    const char *default_product; /* NULL for "static", which SYCL always gives */
    Words devices;               /* patterns; shown to the probe, and to a job that has a test */
    const char *device_choice;   /* the variable by which Slurm or an operator gives the worker some of them */
    Words driver_files;      /* patterns for the host's libraries and programs that a test in an environment needs */
    const char *cpu_flag;    /* in place of devices: what /proc/cpuinfo says where its usual code runs */
    bool kernels_never_link; /* their compiler takes no linker's flags */
    /* Shell, in a job: whether this machine can run what it built. NULL where the probe's `runs` tells. */
    const char *can_run;

    /* These append to a text list: for the CPU, for C++ with the toolchain's own compiler, and for a project's own call
     * of a kernel compiler. */
    void (*add_cpu_flags)(GPtrArray *words, const Job *job, const JobSettings *settings);
    void (*add_cxx_flags)(GPtrArray *words, const Job *job, const JobSettings *settings);
    bool (*add_kernel_flags)(GPtrArray *words, const Job *job, const JobSettings *settings, const char *compiler,
                             GError **error);
    /* For every recipe: variables and CMake settings. */
    bool (*set_up)(Job *job, GError **error);
    /* For the sources recipe. */
    bool (*compile_kernel)(Plan *plan, const Source *source, GError **error);
    bool (*before_link)(Plan *plan, GError **error);
} Target;
