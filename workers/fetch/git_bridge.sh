#!/bin/bash
# What a job's git runs in place of ssh, and as its proxy for git://. It joins git to the job's proxy; see git_server.h.
export LC_ALL=C
command=${!#}
if [[ $command == git-* ]]; then
    # [-o OPTION] [-p PORT] [USER@]HOST "git-upload-pack 'PATH'"
    path='' port=''
    eval "path=${command#* }"
    for (( ; $# > 2; )); do
        [[ $1 != -p ]] || port=:$2
        shift
    done
    if [[ $1 == accelfarm-local ]]; then
        [[ ! -e $path && ! -e $path.git ]] || exec sh -c "$command"
        address=file://$path
    elif [[ $path == /* || $port ]]; then
        address=ssh://$1$port/${path#/}
    else
        address=$1:$path
    fi
else
    # HOST PORT, and the command in a first packet.
    read -r -N 4 length
    read -r -d '' command
    head -c $((16#$length - 4 - ${#command} - 1)) >/dev/null
    address=git://$1:$2${command#* }
fi
if [[ $command != "git-upload-pack "* ]]; then
    echo "accelfarm: a job can only fetch from $address" >&2
    exit 1
fi

exec 3<>/dev/tcp/@HOST@/@PORT@
printf 'GIT / HTTP/1.1\r\nAddress: %s\r\nUser-Agent: %s\r\n\r\n' "$address" "$GIT_USER_AGENT" >&3
# The last flush ends the talk also where git has died.
{ cat && printf 0000; } <&0 >&3 2>/dev/null &
exec cat <&3
