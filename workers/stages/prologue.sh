# shellcheck shell=bash
# The start of every job's script. script.c and the recipes add commands that use these functions.
set -e
project=$PWD
[[ -d $BUILD ]] || mkdir -p "$BUILD"
touch -d '1 minute ago' "$HOME/.began"

# The worker reads the last stage afterwards, to say where a job failed.
stage() {
    echo "$1" >"$HOME/.stage"
}

note() {
    echo "accelfarm: $*" >&2
}

name_leftovers() {
    local file text
    for file in /proc/[0-9]*/stat; do
        [[ $file != /proc/1/stat && $file != /proc/$$/stat ]] || continue
        read -r text 2>/dev/null <"$file" || continue
        [[ ${text##*) } != Z* ]] || continue
        text=${text#*(}
        note "stopping '${text%)*}' and whatever else is still running: no process may outlive its job"
        break
    done
}

finish() {
    local status=$?
    # A build system shows a failed command without what the job's wrappers add to it.
    if ((status != 0)) && [[ $added && $(<"$HOME/.stage") == @(configure|build) ]]; then
        note "the manifest adds to the compilers' flags: $added"
    fi
    if ((status == 0)) && [[ -x /accelfarm/plan/finish ]]; then /accelfarm/plan/finish; fi
    name_leftovers
}
added=
trap finish EXIT

# One shell line of the manifest's.
line() {
    echo "\$ $1" >&2
    (cd "$project" && exec bash -e -c "$1")
}

# test_where CONDITION LINE...: runs the test where this machine's hardware can.
test_where() {
    if ! bash -c "$1" >/dev/null 2>&1; then
        note "the test was not run: this worker's hardware cannot run code for $ACCELFARM_TARGET $ACCELFARM_ARCH"
        return
    fi
    stage test
    shift
    for text; do line "$text"; done
}

run_plan() {
    mkdir -p "$BUILD/obj"
    cd "$BUILD"
    cp /accelfarm/plan/compile_commands.json .
    # The plan's commands have all of the job's settings already, and must find the helpers that a unit finds.
    local ninja
    ninja=$(command -v ninja)
    local PATH=${PATH//\/accelfarm\/plan\/bin:/}
    ACCELFARM_BARE=1 CLICOLOR_FORCE=1 ACCELFARM_LF=$'\n' ACCELFARM_CR=$'\r' \
        "$ninja" -f /accelfarm/plan/build.ninja -j "$ACCELFARM_JOBS"
}

deliver() {
    [[ -d ${2%/*} ]] || mkdir -p "${2%/*}"
    cp -- "$1" "$2"
}

# Programs that use a Fortran library need these as others need headers.
deliver_modules() {
    find obj -maxdepth 1 -name '*.mod' -exec cp -t "$PREFIX" {} +
}
