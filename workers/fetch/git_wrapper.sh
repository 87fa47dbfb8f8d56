#!/bin/bash
# A job's git. A result depends on the refs that its job was shown, and git asks for all of them even where it uses one
# or none. So this narrows the two commands with which builds pin a version, and leaves any other as it is.
git=@GIT@
arguments=("$@")
while [[ $1 == -[Cc] ]]; do shift 2 || break; done
global=("${arguments[@]:0:${#arguments[@]}-$#}")
command=$1 depth='' tip=HEAD operands=()
[[ $command == clone || $command == fetch ]] || exec "$git" "${arguments[@]}"
shift
rest=("$@")
while (($#)); do
    case $1 in
    --depth) depth=$2 && shift ;;
    --depth=*) depth=${1#*=} ;;
    -b | --branch) tip=$2 && shift ;;
    --branch=*) tip=${1#*=} ;;
    -q | --quiet | --progress | --single-branch | --no-tags | --no-checkout | --filter=*) ;;
    --recursive | --recurse-submodules | --shallow-submodules | --) ;;
    -*) exec "$git" "${arguments[@]}" ;;
    *) operands+=("$1") ;;
    esac
    shift
done

if [[ $command == clone ]]; then
    # git_server.c reads this. The clones of submodules inherit it, so it names its repository.
    [[ $depth != 1 ]] || export GIT_USER_AGENT="git/accelfarm tip $tip ${operands[0]%/}"
elif [[ "${operands[*]:1} " =~ ^([0-9a-f]{40}\ )+$ ]] && ! "$git" "${global[@]}" config --get-regexp 'tagopt$' >/dev/null; then
    # git follows no tags for bare commit ids, and lists no refs once it is told so.
    exec "$git" "${global[@]}" fetch --no-tags "${rest[@]}"
fi
exec "$git" "${arguments[@]}"
