#!/bin/sh
# A cross job's $LD, where a project's own default would be the worker's linker. Makefiles give $LD either a compiler
# driver's flags or the linker's own, so this tells them apart. The C++ driver links C and C++ alike.
driver=$CXX
linker=
for word; do
    case $word in
    -Wl,* | -Xlinker | -pthread | -march=* | -f??*) linker=never ;;
    *.c) linker=never driver=$CC ;;
    --sysroot* | --coverage | --param* | --specs* | --shared | --static) ;;
    --* | -soname* | -rpath* | -Map* | -m | -melf* | -maarch64* | -b | -h | -v | -V) linker=${linker:-$ACCELFARM_LINKER} ;;
    esac
done
[ "${linker:-never}" = never ] || exec "$linker" "$@"
# shellcheck disable=SC2086 # `env` in the manifest may add flags
exec $driver "$@"
