# shellcheck shell=sh
# What every driver's probe starts with. A probe runs in the toolchain's sandbox, with DIR and SYSROOT set. It prints
# facts as "KEY VALUE" lines, and fails if the toolchain does not work:
#   version, arch, feature   what the farm matches jobs against
#   runs ARCH                this machine can run a test of it; 'any' for all, 'sycl' for SYCL without one
#   part PATH                a program or library that belongs to the toolchain's identity
#   tool NAME PATH           a program that a user may call by that name
#   CC, CXX, AR and so on    a variable of every job; see workers/stages/environment.c
#   flag, link-flag          what any host compiler needs to compile and to link
#   vendor-flag, vendor-link-flag   the same for CC and CXX alone
#   host-compiler PATH       a program that gets a job's settings for C, C++ and Fortran; see compilers() below
#   kernel-compiler PATH     one that gets those for the target's kernels
#   other-compiler PATH      one that gets none, though its compiles are units
#   runtime FOLDER           where a test finds the toolchain's shared libraries
#   unseeded PATH            a compiler that is too old to take a seed
#   triple                   what the host compiler builds for; with cross, endian and build-triple if not this machine
set -eu
cd /tmp

fact() {
    key=$1
    shift
    for value; do printf '%s %s\n' "$key" "$value"; done
}

if [ -d /accelfarm/driver ]; then
    fact runtime /accelfarm/driver
    export PATH="$PATH:/accelfarm/driver" LD_LIBRARY_PATH="/accelfarm/driver${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi

# Before 2.35, glibc has this locale only where a distribution added it.
[ -z "$(LC_ALL=C.UTF-8 /bin/bash -c : 2>&1)" ] || fact LC_ALL C

# tool NAME PROGRAM: offers a program, if there is one.
tool() {
    if found=$(command -v "$2"); then fact tool "$1 $found"; fi
}

# compilers KIND PATH...: those that exist. A link to another launcher, such as ccache, is no compiler.
compilers() {
    key=$1-compiler
    shift
    realpath -qe -- "$@" | sed -En "/\/(s?ccache|distcc|icecc|accelfarm)\$/!s/^/$key /p"
}

# writable PATH...: whether any of them is. Containers and Slurm keep the numbers that devices have on the host.
writable() {
    for device; do [ ! -w "$device" ] || return 0; done
    return 1
}

# Each program or library that exists, with the libraries that it loads.
parts() {
    for part; do
        [ -f "$part" ] || part=$(command -v "$part") || continue
        fact part "$part"
        ldd "$part" 2>/dev/null | sed -n 's|^.*=> \(/.*\) (0x.*|part \1|p'
    done
}
