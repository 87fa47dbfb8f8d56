# shellcheck shell=bash
# Runs once in a new root, which it may write to, with the packages' names in their order. It runs their scripts, and
# then prints the variables that jobs get, each ended by a NUL.
conda=/opt/conda
exec 3>&1 >&2

if (($# > 0)); then
    export CONDA_PREFIX=$conda CONDA_DEFAULT_ENV=$conda PATH=$conda/bin:$PATH
    for name; do
        script=$conda/bin/.$name-post-link.sh
        [[ ! -f $script ]] || PREFIX=$conda PKG_NAME=$name bash "$script" || { echo "$script failed" && exit 1; }
    done
    # Packages for any Python come without compiled modules, and a job cannot write them.
    for folder in "$conda"/lib/python*/site-packages; do
        [[ -d $folder && ! -L ${folder%/*} ]] || continue
        for module in "$folder"/*/; do
            [[ -d $module/__pycache__ || ! -f $module/__init__.py ]] || printf '%s\0' "$module"
        done | xargs -0r "$conda/bin/python" -m compileall -qq -j 0 -x '/tests?/' --invalidation-mode unchecked-hash
    done
    for script in "$conda"/etc/conda/activate.d/*.sh; do
        # shellcheck disable=SC1090
        [[ ! -f $script ]] || . "$script" >/dev/null
    done
    # conda names an old CPU and nvcc's host compiler. These would pass for the project's own choice, and beat the job's.
    shopt -s extglob
    for name in "${!CFLAGS@}" "${!CXXFLAGS@}" "${!FFLAGS@}" "${!FORTRANFLAGS@}" "${!DEBUG_@}" "${!NVCC_@}"; do
        printf -v "$name" %s "${!name//@(-march|-mtune|-mcpu|-ccbin)=+([! ])}"
    done
fi

for name in $(compgen -e); do
    case $name in
    _ | PWD | OLDPWD | SHLVL | HOME | TMPDIR | CONDA_BACKUP_* | *_BACKUP) ;;
    *) printf '%s=%s\0' "$name" "${!name}" >&3 ;;
    esac
done
