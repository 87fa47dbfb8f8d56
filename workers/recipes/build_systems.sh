# shellcheck shell=bash
# The recipes that drive a project's own build system. Each starts in the project's folder.
# recipes.c sets the lists `options` and `goals`, and writes the files below /accelfarm/plan.
declare -a options goals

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
            # What `prepare` has just written is no leftover.
            if [[ -f $target && ! $target -nt $HOME/.began ]]; then
                touch -d "@$((SOURCE_DATE_EPOCH - 86400))" "$target"
            fi
            ;;
        esac
    done < <(run_make --always-make --dry-run --keep-going --trace --print-directory "$@" 2>/dev/null)
}

# make_and_install MAKE_ARGUMENT...
make_and_install() {
    stage build
    run_make -j "$ACCELFARM_JOBS" "$@" "${goals[@]}"
    ((${#goals[@]} == 0)) || return 0
    stage install
    if [[ $(run_make --question "$@" install 2>&1) == *"No rule to make target 'install'"* ]]; then
        note "the Makefile has no goal 'install'"
    else
        run_make "$@" install
    fi
}

recipe_make() {
    # Only the command line wins over a Makefile's own "PREFIX = /usr/local".
    local arguments=("PREFIX=$PREFIX" "prefix=$PREFIX" "${options[@]}")
    outdate_generated "${arguments[@]}" "${goals[@]}"
    make_and_install "${arguments[@]}"
}

# recipe_autotools CONFIGURE_OPTION...
recipe_autotools() {
    stage configure
    if [[ ! -e configure ]]; then
        # Without automake, a header template that came with the source is written by hand.
        if [[ ! -e Makefile.am ]] && compgen -G '*.h.in' >/dev/null; then
            AUTOHEADER=true autoreconf --install
        else
            autoreconf --install
        fi
    fi
    [[ -x configure ]] || chmod +x configure
    # A configure script that autoconf did not write may know no option but --prefix.
    grep -q -e --host configure || set --
    local configure=./configure
    if [[ $BUILD == "$SRC"/* && $BUILD != "$PWD" ]]; then
        configure=$PWD/configure
        cd "$BUILD" || return
    fi
    env -u SRC -u BUILD "$configure" "--prefix=$PREFIX" "$@" "${options[@]}"
    make_and_install
}

# configure_cmake SOURCE ARGUMENT...: in the build folder, where a project's own commands expect to run.
configure_cmake() {
    local index source=$1
    shift
    for index in "${!options[@]}"; do
        if ((index > 0)) && [[ ${options[index - 1]} == -C && ${options[index]} != /* ]]; then
            options[index]=$source/${options[index]}
        fi
    done
    # -C is applied in its turn, and replaces nothing that is set by then.
    (cd "$BUILD" && cmake -S "$source" -B . --no-warn-unused-cli "-DCMAKE_INSTALL_PREFIX=$PREFIX" "$@" "${options[@]}" \
        -C /accelfarm/plan/defaults.cmake)
}

# Projects that were only ever built with make use its variables in commands, or link files that no rule declares.
needs_make() {
    [[ -f $BUILD/build.ninja ]] || return
    # Under another name, ninja does not stop at the rule that writes the file anew.
    [[ $(ninja -C "$BUILD" -n -f <(echo include build.ninja) "${goals[@]}" 2>&1 >/dev/null) =~ bad\ \$-escape|no\ known\ rule ]]
}

# build_cmake ARGUMENT...: configures and builds, and sets `type`.
build_cmake() {
    stage configure
    configure_cmake "$PWD" "$@" || return
    # A generator of several configurations would build one and install another.
    type=$(sed -n 's/^CMAKE_BUILD_TYPE:[A-Z]*=//p' "$BUILD/CMakeCache.txt")
    stage build
    cmake --build "$BUILD" ${type:+--config "$type"} --parallel "$ACCELFARM_JOBS" ${goals[0]+--target} "${goals[@]}"
}

# build_with_ninja_or_make ARGUMENT...
build_with_ninja_or_make() {
    local file status=0 before=("$BUILD"/* "$BUILD"/.[!.]*)
    build_cmake -GNinja "$@" || status=$?
    ((status != 0)) && needs_make || return "$status"
    note "Ninja cannot build this project, so it is configured again for make"
    for file in "$BUILD"/* "$BUILD"/.[!.]*; do
        [[ " ${before[*]} " == *" $file "* ]] || rm -rf "$file"
    done
    build_cmake "-GUnix Makefiles" "$@"
}

recipe_cmake() {
    local type
    # One that came with the source is another machine's.
    [[ ! $BUILD/CMakeCache.txt -ot $HOME/.began || ! -f $BUILD/CMakeCache.txt ]] || rm -rf "$BUILD"/CMake{Cache.txt,Files}
    if [[ $CMAKE_GENERATOR || " ${options[*]}" == *" -G"* || " ${options[*]}" == *" --preset"* ]]; then
        build_cmake "$@"
    else
        build_with_ninja_or_make "$@"
    fi
    ((${#goals[@]} == 0)) || return 0
    stage install
    # A project may set a prefix of its own, where no job can write.
    local prefix=()
    [[ $DESTDIR ]] || grep -qE '^  set\(CMAKE_INSTALL_PREFIX "/(accelfarm|tmp)/' "$BUILD/cmake_install.cmake" || prefix=(--prefix "$PREFIX")
    cmake --install "$BUILD" ${type:+--config "$type"} "${prefix[@]}"
}

recipe_meson() {
    stage configure
    meson setup "$@" "${options[@]}" "$BUILD"
    stage build
    meson compile -C "$BUILD" -j "$ACCELFARM_JOBS" "${goals[@]}"
    ((${#goals[@]} == 0)) || return 0
    stage install
    meson install -C "$BUILD" --no-rebuild
}

# recipe_wheel BUILD_TYPE FLAGS: both are empty unless the manifest names a build type.
recipe_wheel() {
    stage build
    python=$(command -v "${PYTHON:-python3}" || command -v "${PYTHON:-python}") || {
        note "there is no ${PYTHON:-Python} here; add \"python\" to 'environment.conda' in the manifest"
        return 1
    }
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 8))' || {
        note "the recipe 'wheel' needs Python 3.8 or later, and $python is older"
        return 1
    }
    local jobs=${MAX_JOBS:-$ACCELFARM_JOBS}
    # CPPFLAGS follow the flags that Python itself was built with. Cython would take C that came with the source as up to date.
    env "MAX_JOBS=$jobs" "CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}" ${2:+"CPPFLAGS=$CPPFLAGS $2"} \
        CMAKE_EXPORT_COMPILE_COMMANDS=ON "CYTHON_FORCE_REGEN=${CYTHON_FORCE_REGEN:-1}" PYTHONUNBUFFERED=1 \
        "$python" /accelfarm/plan/wheel/wheel_build.py "$1" "${options[@]}"
}

install_wheel() {
    stage install
    "$python" /accelfarm/plan/wheel/wheel_install.py "$HOME/installed" "$PREFIX"/*.whl
    export PYTHONPATH=$HOME/installed/site${PYTHONPATH:+:$PYTHONPATH} PATH=$HOME/installed/bin:$PATH
}
