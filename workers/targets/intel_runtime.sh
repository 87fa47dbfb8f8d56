#!/bin/bash
# Ends a job that icpx built: adds to $PREFIX the libraries of Intel's that its programs load, since few machines have
# them. $ACCELFARM_RUNTIME is their folder.
set -e

# What the files on stdin load, directly or not.
needs() {
    LD_LIBRARY_PATH=$PREFIX/lib:$ACCELFARM_RUNTIME xargs -0r ldd 2>/dev/null | sed -n 's/.* => \(.*\) (0x.*/\1/p' | sed 's,/\./,/,; s,/lib/\.\./lib/,/lib/,'
}

needed=$(find "$PREFIX" -type f \( -perm -100 -o -name '*.so' -o -name '*.so.*' \) -print0 | needs)
# SYCL loads these by name.
if [[ $needed == *libur_loader* ]]; then
    for adapter in "$ACCELFARM_RUNTIME"/libur_adapter_*.so.?; do
        needed+=$'\n'$adapter$'\n'$(printf %s "$adapter" | needs)
    done
fi

# Each recipe's run path leads here.
folder=$PREFIX/lib
[[ ! -f /accelfarm/plan/build.ninja ]] || folder=$PREFIX
sort -u <<<"$needed" | while IFS= read -r library; do
    case $library in
    */libstdc++.* | */libgcc_s.*) ;;
    "$ACCELFARM_RUNTIME"/*) install -Dt "$folder" "$library" ;;
    esac
done
