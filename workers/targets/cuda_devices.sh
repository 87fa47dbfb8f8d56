# shellcheck shell=sh
# Ends nvcc's probe: prints the architectures, among those in the file `archs`, whose code this machine can run.

# tenths 12.9 gives 129. No minor version of a GPU or of CUDA has had two digits.
tenths() {
    sed -n 's/^ *\([0-9][0-9]*\)\.\([0-9]\).*/\1\2/p' | head -n 1
}

# gpu_runs ARCH: with `gpu` as its compute capability, and `driver` and `toolkit` as versions of CUDA.
gpu_runs() {
    number=${1#sm_}
    number=${number%[a-z]}
    [ $((driver / 10)) -ge $((toolkit / 10)) ] && [ "$number" -le "$gpu" ] || return 1
    case $1 in
    *a) [ "$number" = "$gpu" ] ;;
    *f) [ $((number / 10)) = $((gpu / 10)) ] ;;
    # A later generation runs only the PTX, which the driver compiles if it is no older than nvcc.
    *) [ $((number / 10)) = $((gpu / 10)) ] || [ "$driver" -ge "$toolkit" ] ;;
    esac
}

if writable /dev/nvidia[0-9]* && [ "${CUDA_VISIBLE_DEVICES-0}" ]; then
    first=${CUDA_VISIBLE_DEVICES:-0}
    gpu=$(nvidia-smi --id="${first%%,*}" --query-gpu=compute_cap --format=csv,noheader | tenths)
    driver=$(nvidia-smi --query | sed -n 's/^CUDA Version *://p' | tenths)
    toolkit=$("$DIR/bin/nvcc" --version | sed -n 's/^Cuda compilation tools.* V//p' | tenths)
    : "${driver:=$toolkit}"
    while read -r arch; do
        if [ -z "$gpu" ] || gpu_runs "$arch"; then fact runs "$arch"; fi
    done <archs
fi
