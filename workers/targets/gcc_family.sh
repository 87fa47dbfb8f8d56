# shellcheck shell=sh
# For the probes of toolchains whose host compiler takes gcc's flags. It follows toolchains/probe.sh.

# The -march names that a compiler lists when it is given a wrong one.
march_names() {
    "$1" -march=none-such -E -x c /dev/null 2>&1 | sed -n 's/^.*note: valid .* are: //p' | sed 's/;.*//' |
        tr -s ', ' '\n' | sed -e '/^native$/d' -e 's/^/arch /'
}

# host_tools CC CXX PREFIX: the C and C++ compilers, and the binutils whose names start with PREFIX.
host_tools() {
    # An image may say which of several versions it means.
    case ${CC:-} in "$3"gcc-[0-9]* | */"$3"gcc-[0-9]*) [ "${1##*/}" != "$3gcc" ] || set -- "$CC" "${CXX:-$2}" "$3" ;; esac
    cc=$(command -v "$1") || { echo "there is no $1" >&2 && exit 1; }
    cxx=$(command -v "$2") || cxx=$cc
    fact CC "$cc"
    fact CXX "$cxx"
    compilers host "$cc" "$cxx"
    if fc=$(command -v "$3gfortran"); then
        fact FC "$fc"
        compilers host "$fc"
    fi
    # A project may also name any other compiler that the worker has.
    kind=host
    [ -z "$3" ] || [ "${3%%-*}" = "$(uname -m)" ] || kind=other
    for name in gcc g++ gfortran clang; do
        compilers $kind /usr/bin/$name /usr/bin/$name-[0-9]* /usr/local/bin/$name
        [ -z "$3" ] || compilers host "/usr/bin/$3$name"-[0-9]*
    done
    fact ACCELFARM_LINKER "$(command -v "$3ld")"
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

# cross_gcc MACHINE ENDIAN: Debian's gcc for another CPU, with qemu for tests. On that CPU the system's own gcc has the
# same name, and needs no emulator.
cross_gcc() {
    gcc_family "$1-linux-gnu-"
    if [ "$(uname -m)" != "$1" ]; then
        fact cross "$1"
        fact endian "$2"
        fact build-triple "$(uname -m)-pc-linux-gnu"
        fact CC_FOR_BUILD /usr/bin/gcc
        fact CXX_FOR_BUILD /usr/bin/g++
        libc=$(realpath "$("$cc" -print-file-name=libc.so.6)")
        qemu=$(command -v "qemu-$1") || return 0
        fact ACCELFARM_RUN "$qemu -cpu max -L ${SYSROOT:-${libc%/lib*/*}}"
    fi
    fact runs any
}
