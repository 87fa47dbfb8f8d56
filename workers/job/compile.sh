# shellcheck shell=bash disable=SC2154
# The body of every compiler wrapper. wrappers.c sets language, compiler and link before it, and may define choose.

# The compiler's own helpers must not come back here.
PATH=${PATH//\/accelfarm\/plan\/bin:/}

output='' links=yes has_input='' has_arch='' seeded='' previous=''
for argument; do
    case $previous in
    -o | --output-file) output=$argument ;;
    -arch | --gpu-architecture) argument=-arch=$argument ;;
    esac
    previous=$argument
    case $argument in
    -march=native | -mcpu=native | -mtune=native | -arch=native | --gpu-architecture=native | -xHost)
        echo "accelfarm: $argument would mean the worker's hardware, not yours; set 'arch' in the manifest instead" >&2
        exit 1
        ;;
    -c | -S | -E | -M | -MM | -r | -fsyntax-only | -dc | -dw | -dlink | -ptx | -cubin | -fatbin | -lib | --compile | --device-c | --device-link)
        links=
        ;;
    -arch=* | -gencode* | --generate-code* | --gpu-architecture=*) has_arch=yes ;;
    -flto | -flto=*) seeded=yes ;;
    -?*) ;;
    *)
        has_input=yes
        if [[ $argument == *.* && $argument != "$output" ]] && declare -F choose >/dev/null; then
            choose "$(realpath -m -- "$argument")"
        fi
        ;;
    esac
done
[[ $links && $has_input ]] || link=()

# A seed ends up in symbol names, so it must differ between outputs and stay the same between builds.
seed() {
    read -r seed _ < <(cksum <<<"$PWD/${output:-$*}")
}

if [[ $language != cuda ]]; then
    if [[ $seeded ]]; then
        seed "$@"
        compiler+=("-frandom-seed=$seed")
    fi
    exec /accelfarm/accelfarm "${compiler[@]}" "$@" "${link[@]}"
fi

command=()
for word in "${compiler[@]}"; do
    [[ $has_arch && $word == -gencode=* || $word == -ccbin=* && " $*" == *\ @(-ccbin|--compiler-bindir)* ]] || command+=("$word")
done
# nvcc's temporary names hold its process id, and end up in objects. Kept files have fixed names, and in this
# folder they stay behind when the compile runs as a unit.
if [[ $has_input && " $* " != *\ @(-keep|--keep|--dryrun|-dryrun)* ]]; then
    seed "$@"
    mkdir -p "/accelfarm-tmp/nvcc-$seed"
    trap 'rm -rf "/accelfarm-tmp/nvcc-$seed"' EXIT
    command+=("--frandom-seed=$seed" --keep "--keep-dir=/accelfarm-tmp/nvcc-$seed")
fi
/accelfarm/accelfarm "${command[@]}" "$@" "${link[@]}"
