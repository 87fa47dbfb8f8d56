# shellcheck shell=bash
# The start of every job's script. script.c and the recipes add commands that use these functions.
set -e
project=$PWD

# The worker reads the last stage afterwards, to say where a job failed.
stage() {
    echo "$1" >"$HOME/.stage"
}

note() {
    echo "accelfarm: $*" >&2
}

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

# Makefiles use SRC and BUILD as names of their own, and would add to the values that they inherit.
run_make() {
    env -u SRC -u BUILD make "$@"
}

# make would take a generated file that came with the source as up to date. It tells which files it has rules for.
outdate_generated() {
    local text folders=("$PWD") target
    while IFS= read -r text; do
        case $text in
        make*": Entering directory '"*) text=${text#*\'} && folders+=("${text%\'}") ;;
        make*": Leaving directory '"*) unset 'folders[-1]' ;;
        *": update target '"*"' due to: "*)
            target=${text#*: update target \'} && target=${target%\' due to: *}
            [[ $target == /* ]] || target=${folders[-1]}/$target
            if [[ -f $target ]]; then touch -d "@$((SOURCE_DATE_EPOCH - 86400))" "$target"; fi
            ;;
        esac
    done < <(run_make --always-make --dry-run --keep-going --trace --print-directory "$@" 2>/dev/null)
}

make_install() {
    if [[ $(run_make --question "$@" install 2>&1) == *"No rule to make target 'install'"* ]]; then
        note "the Makefile has no goal 'install'"
    else
        run_make "$@" install
    fi
}

make_configure() {
    [[ ! -e configure ]] || return 0
    # Without automake, a header template that came with the source is written by hand.
    if [[ ! -e Makefile.am ]] && compgen -G '*.h.in' >/dev/null; then AUTOHEADER=true autoreconf --install; else autoreconf --install; fi
}

run_plan() {
    mkdir -p "$BUILD/obj"
    cd "$BUILD"
    CLICOLOR_FORCE=1 ACCELFARM_LF=$'\n' ACCELFARM_CR=$'\r' ninja -f /accelfarm/plan/build.ninja -j "$ACCELFARM_JOBS"
}

deliver() {
    [[ -d ${2%/*} ]] || mkdir -p "${2%/*}"
    cp -- "$1" "$2"
}
