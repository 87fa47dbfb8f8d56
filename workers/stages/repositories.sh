# shellcheck shell=bash
# Makes the source a git repository, from a blob of common/content/history.h. That is untrusted, so this runs in the
# job's sandbox.

# restore_commit BLOB
restore_commit() (
    cd "$SRC" || exit
    local kind id name head dirty='' refs=''
    {
        read -r _ head
        git init --quiet --bare --template= --initial-branch=main "--object-format=sha$((${#head} == 64 ? 256 : 1))" .git 2>/dev/null
        while read -r kind id name && [[ $kind ]]; do
            case $kind in
            dirty) dirty=yes ;;
            shallow) echo "$id" >>.git/shallow ;;
            ref) refs+="update $name $id"$'\n' ;;
            esac
        done
        git -C .git index-pack --stdin >/dev/null
    } <"$1"
    printf %s "$refs" | git -C .git update-ref --stdin
    git config core.bare false
    git config core.worktree "$SRC"
    echo "$head" >.git/HEAD
    [[ $BUILD/ == "$SRC"/* ]] || echo "gitdir: $SRC/.git" >"$BUILD/.git"
    # Files differ from the commit's for reasons that are no edits, such as LFS. So the source's owner says what is dirty.
    git read-tree HEAD
    git ls-files -z | git update-index -z --assume-unchanged --stdin
    if [[ $dirty ]]; then git ls-files -z | head -zn 1 | git update-index -z --force-remove --stdin; fi
)
