# shellcheck shell=sh
# What every driver's probe starts with. A probe runs in the toolchain's sandbox, with DIR and SYSROOT set. It prints
# facts as "KEY VALUE" lines, and fails if the toolchain does not work:
#   version, arch, feature   what the farm matches jobs against
#   runs ARCH                this machine can run a test of it; 'any' for all, 'sycl' for SYCL without one
#   part PATH                a program or library that belongs to the toolchain's identity
#   tool NAME PATH           a program that a user may call by that name
#   CC, CXX, AR and so on    a variable of every job; see workers/job/environment.c
#   flag, link-flag          what the host compiler needs to compile and to link
set -eu
cd /tmp

fact() {
    key=$1
    shift
    for value; do printf '%s %s\n' "$key" "$value"; done
}

# tool NAME PROGRAM: offers a program, if there is one.
tool() {
    if found=$(command -v "$2"); then fact tool "$1 $found"; fi
}

# Each program or library that exists, with the libraries that it loads.
parts() {
    for part; do
        [ -f "$part" ] || part=$(command -v "$part") || continue
        fact part "$part"
        ldd "$part" 2>/dev/null | sed -n 's|^.*=> \(/.*\) (0x.*|part \1|p'
    done
}

# The -march names that a compiler lists when it is given a wrong one.
march_names() {
    "$1" -march=none-such -E -x c /dev/null 2>&1 | sed -n 's/^.*note: valid .* are: //p' | sed 's/;.*//' |
        tr -s ', ' '\n' | sed -e '/^native$/d' -e 's/^/arch /'
}

# host_tools CC CXX PREFIX: the C and C++ compilers, and the binutils whose names start with PREFIX.
host_tools() {
    cc=$(command -v "$1") || { echo "there is no $1" >&2 && exit 1; }
    cxx=$(command -v "$2") || cxx=$cc
    fact CC "$cc"
    fact CXX "$cxx"
    for name in ar ranlib nm strip objcopy objdump; do
        if found=$(command -v "$3$name"); then fact "$(echo "$name" | tr '[:lower:]' '[:upper:]')" "$found"; fi
    done
    for name in ar ranlib nm strip objcopy objdump readelf as ld; do tool "$3$name" "$3$name"; done
    fact triple "$("$cc" -dumpmachine)"
    parts "$cc" "$cxx" "$3ar"
    for name in cc1 cc1plus as ld; do parts "$("$cc" -print-prog-name="$name")"; done

    if [ -n "$SYSROOT" ]; then
        fact flag "--sysroot=$SYSROOT"
        fact ACCELFARM_SYSROOT "$SYSROOT"
        # A system compiler looks in its own library folders before the sysroot's.
        for folder in "usr/lib/$("$cc" -print-multiarch 2>/dev/null)" usr/lib64 lib64 usr/lib; do
            if [ -f "$SYSROOT/$folder/crt1.o" ]; then fact link-flag "-B$SYSROOT/$folder" "-L$SYSROOT/$folder"; fi
        done
    fi
    echo '#include <stdio.h>' | "$cc" ${SYSROOT:+"--sysroot=$SYSROOT"} -x c -c - -o probe.o
}

# gcc_family PREFIX: gcc as the toolchain itself.
gcc_family() {
    host_tools "$DIR/bin/$1gcc" "$DIR/bin/$1g++" "$1"
    fact version "$("$cc" -dumpfullversion)"
    for name in gcc g++ cpp gfortran gcc-ar gcc-ranlib gcc-nm cc c++; do tool "$1$name" "$DIR/bin/$1$name"; done
    march_names "$cc"
}

# For the targets whose host code may be of any machine.
system_host() {
    host_tools gcc g++ ""
}

# require_machine PATTERN: the host compiler must generate code for that machine.
require_machine() {
    "$1" -dumpmachine | grep -q "^$2" || { echo "$1 does not generate code for $2" >&2 && exit 77; }
}
