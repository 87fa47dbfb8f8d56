# shellcheck shell=sh disable=SC2154
# Stands before the make or ninja that `tool` names. Where that is to run as many steps at once as the job was told at its
# start, it gets the job's pipe of tokens in place of the number; see parallelism.h.
case " $*" in *" -j"*) ;; *) exec "$tool" "$@" ;; esac
case $tool in *make) [ -z "$MAKEFLAGS" ] || exec "$tool" "$@" ;; esac
read -r steps </accelfarm/plan/steps
widens='' held=''
for word; do
    shift
    if [ "$held$word" = "-j$steps" ]; then
        widens=1 held=''
    elif [ "$word" = -j ] && [ -z "$held" ]; then
        held=-j
    else
        set -- "$@" ${held:+"$held"} "$word"
        held=''
    fi
done
[ -z "$held" ] || set -- "$@" "$held"
[ -n "$widens" ] || exec "$tool" "$@"
exec 8<>/accelfarm/plan/tokens
case $tool in
*/ninja) LD_PRELOAD=/accelfarm/plan/accelfarm-ninja.preload${LD_PRELOAD:+:$LD_PRELOAD} exec "$tool" -j "$steps" "$@" ;;
# make renamed the option in 4.2, and passes over the one that it does not know.
*) MAKEFLAGS="-j$steps --jobserver-fds=8,8 --jobserver-auth=8,8" exec "$tool" "$@" ;;
esac
