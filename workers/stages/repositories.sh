# shellcheck shell=bash
# Makes git repositories from the blobs of common/content/history.h. Those are untrusted, so this runs in the job's sandbox.

# unpack_history BLOB GIT_FOLDER: adds to a repository, and sets `head` and `dirty`.
unpack_history() {
    local kind id name refs=
    dirty=
    {
        read -r _ head
        git init --quiet --bare --template= --initial-branch=main "--object-format=sha$((${#head} == 64 ? 256 : 1))" "$2" 2>/dev/null
        while read -r kind id name && [[ $kind ]]; do
            case $kind in
            dirty) dirty=yes ;;
            shallow) echo "$id" >>"$2/shallow" ;;
            ref) refs+="update $name $id"$'\n' ;;
            esac
        done
        git -C "$2" index-pack --stdin >/dev/null
    } <"$1"
    printf %s "$refs" | git -C "$2" update-ref --stdin
}

# restore_commit BLOB
restore_commit() (
    unpack_history "$1" "$SRC/.git"
    cd "$SRC" || exit
    git config core.bare false
    git config core.worktree "$SRC"
    echo "$head" >.git/HEAD
    echo "gitdir: $SRC/.git" >"$BUILD/.git"
    # Files differ from the commit's for reasons that are no edits, such as LFS. So the source's owner says what is dirty.
    git read-tree HEAD
    git ls-files -z | git update-index -z --assume-unchanged --stdin
    if [[ $dirty ]]; then git ls-files -z | head -zn 1 | git update-index -z --force-remove --stdin; fi
)

# offer_repository BLOB URL: lets the build clone that address, with or without ".git".
offer_repository() {
    local url=${2%/} name folder
    url=${url%.git}
    read -r name _ < <(sha256sum <<<"$url")
    folder=$HOME/deps/$name/repository
    unpack_history "$1" "$folder.git"
    git -C "$folder.git" update-ref "refs/heads/pinned-$head" "$head"
    git -C "$folder.git" symbolic-ref HEAD "refs/heads/pinned-$head"
    git config --global "url.file://$folder.insteadOf" "$url"
    git config --global protocol.file.allow always
    git config --global uploadpack.allowAnySHA1InWant true
    git config --global advice.detachedHead false
}
