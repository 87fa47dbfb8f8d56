# shellcheck shell=sh
# Makes the folder "copy" from the CUDA toolkit in $1, with the same layout.
top=$1
below=targets/$(uname -m)-linux
[ -d "$top/$below" ] || below=.
mkdir -p "copy/$below/lib" copy/bin copy/nvvm/libdevice
cp -RL "$top/$below/include" "copy/$below/"
cp -L "$top"/nvvm/libdevice/*.bc copy/nvvm/libdevice/
libraries=$top/$below/lib
[ -d "$libraries" ] || libraries=${libraries}64
[ ! -d "$libraries/stubs" ] || cp -RL "$libraries/stubs" "copy/$below/lib/"

# A library with the name and the functions of $1, each of which stops the program.
stand_in() {
    versions=$(nm -D --defined-only "$1" | awk -v library="$3" '
        BEGIN {
            print "#include <stdio.h>\n#include <stdlib.h>" > "in.c"
            print "__attribute__((used)) static void stop(void) { fputs(\"this " library \
                " came from accelfarm, and serves only for linking; install CUDA to run the program\\n\", stderr); abort(); }" > "in.c"
        }
        $2 ~ /^[TWi]$/ && $3 !~ /^_(init|fini)$/ && $3 !~ /[^@]@[^@]/ {
            split($3, parts, "@@")
            printf "__asm__(\".globl %s; .type %s, %%function; .set %s, stop\");\n", parts[1], parts[1], parts[1] > "in.c"
            if (parts[2] == library) flag = ",--default-symver"
            else if (parts[2] != "") versions[parts[2]] = versions[parts[2]] " " parts[1] ";"
        }
        END {
            for (version in versions) { print version " {" versions[version] " };" > "in.map"; map = ",--version-script=in.map" }
            print flag map
        }')
    nvcc -shared --cudart=none -Xcompiler -fPIC -Xlinker "-soname=$3,-s$versions" in.c -o "$2"
}

for file in "$libraries"/lib*.so "$libraries"/lib*.a; do
    [ -f "$file" ] || continue
    to=copy/$below/lib/${file##*/}
    name=
    case $file in *.so) name=$(readelf -d "$file" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p') ;; esac
    if [ "$(wc -c <"$file")" -le 4000000 ]; then
        cp -L "$file" "$to"
    elif [ -n "$name" ]; then
        stand_in "$file" "$to" "$name"
    fi
    [ -z "$name" ] || [ -e "${to%/*}/$name" ] || ln -s "${to##*/}" "${to%/*}/$name"
done
rm -f in.c in.map
[ "$below" = . ] || ln -s "$below/include" "$below/lib" copy/
ln -s lib copy/lib64
