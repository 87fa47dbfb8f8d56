# shellcheck shell=bash disable=SC2016
# Each level_of_MACHINE function prints one line for a file, or for a folder of files: the highest instruction set, or
# nothing where there is no code.

# highest FILE LEVELS RULES: the awk rules see an instruction's bytes as $2 and its text from $3, and call saw().
highest() {
    local files=("$1")
    [[ ! -d $1 ]] || files=("$1"/*)
    "$OBJDUMP" --disassemble --insn-width=16 -- "${files[@]}" 2>/dev/null | awk -F '\t' -v levels="$2" '
        BEGIN { top = split(levels, names, " ") }
        function saw(level) { if (level > best) best = level; if (best == top) exit }
        NF < 3 || $3 ~ /\(bad\)|^\./ { next }
        { saw(1) }
        END { print names[best] }'"$3"
}

level_of_x86-64() {
    highest "$1" "baseline sse4 avx avx2 avx512 amx" '
        $2 ~ /^(6[4-7] )?62 / || $3 ~ /%k[0-7]/ { saw(5); next }
        $3 ~ /%tmm/ { saw(6) }
        $2 ~ /^(6[4-7] )?c[45] / {
            later = $3 ~ /^([^v]|vfn?m|vgather|vpgather|vpbroadcast|v(broadcast|insert|extract)i|vpblendd|vps[lr][la]v)/
            saw(later || $3 ~ /^vp.*%ymm/ && $3 !~ /^vp(erm2f|ermil|test)/ ? 4 : 3)
        }
        $2 ~ /^(66 |f[23] )*(4. )?0f (3[8a]|b8) / { saw(2) }'
}

level_of_s390x() {
    highest "$1" "baseline vector nnpa" '
        $3 ~ /^(nnpa|vcnf|vcfn|vcrnf|vclfn[hl])$/ { saw(3) }
        $4 ~ /%v[0-9]/ { saw(2) }'
}

level_of_aarch64() {
    highest "$1" "baseline sve sme" '
        $3 ~ /^sm(start|stop)$/ || $4 ~ /(^|[ {])za[0-9]*[hv]?[.[}]/ { saw(3) }
        $4 ~ /(^|[ {])[zp][0-9]+([.\/,]|$)/ || $3 ~ /^(cnt[bhwd]|rdvl|addvl)$/ { saw(2) }'
}
