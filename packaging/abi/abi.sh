#!/bin/sh
# Keeps the record of the binary interface, in this folder. Make runs it from the build's root.
#
#   abi.sh exports LIBRARY      prints the version script that the public headers call for
#   abi.sh update LIBRARY...    records the interface that they declare
#   abi.sh check LIBRARY...     compares the headers, and the built libraries, with the record
set -eu
export LC_ALL=C

record=$(dirname "$0")
include=$record/../../include
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints a library's headers. libweir-NAME has NAME.h, and libweir has all the others.
headers_of() {
    for header in "$include"/weir/*.h; do
        owner=libweir-$(basename "$header" .h)
        [ -f "$record/$owner.map" ] || owner=libweir
        [ "$owner" != "$1" ] || cat "$header"
    done
}

# Prints each of a library's functions on a line: its name, then its declaration. A binder's entry
# point is for the user to define.
functions_of() {
    headers_of "$1" | awk '
        /^WEIR_API/ || text != "" { text = text " " $0 }
        text ~ /;$/ && match(text, /[A-Za-z0-9_]+\(/) {
            print substr(text, RSTART, RLENGTH - 1) text
            text = ""
        }' | grep -v '^weir_binder_open_v' | sort
}

include_headers() {
    for header in "$include"/weir/*.h; do
        echo "#include <weir/${header##*/}>"
    done
}

# The nodes of earlier releases stay as they are. This release's node takes every other function.
exports() {
    node=$(awk '$2 == "WEIR_VERSION_MAJOR" { major = $3 }
        $2 == "WEIR_VERSION_MINOR" { print "WEIR_" major "." $3 }' "$include/weir/status.h")
    functions_of "$1" | awk -v node="$node" '
        FILENAME != "-" {
            if ($2 == "{")
                name = $1
            if (name == node)
                next
            print
            released[$1]
            parent = name
            next
        }
        !(($1 ";") in released) { added = added "        " $1 ";\n" }
        END {
            if (parent == "")
                printf "%s {\n    global:\n%s    local:\n        *;\n};\n", node, added
            else if (added != "")
                printf "%s {\n    global:\n%s} %s;\n", node, added, parent
        }' "$record/$1.map" -
}

# Describes a library of empty functions, made from the headers. Unlike the real one, it is the same
# in every configuration, and knows nothing of the opaque structs. Its one variable reaches the
# structs that are in no function's type.
describe() {
    sed '/local:/,/;/d' "$record/$1.map" >"$scratch/map"
    {
        include_headers
        functions_of "$1" | sed 's/^[^ ]*//; s/;$/ {}/'
        echo 'struct public_structs { char first;'
        headers_of "$1" | sed -n 's/^typedef struct \([a-z0-9_]*\) {.*/\1 *\1;/p' | sort
        echo '} public_structs;'
    } | ${CC:-cc} -w -g -I"$include" -shared -fPIC -x c - -o "$scratch/$1.so" \
        -Wl,-soname,"$1.so.$((${LIBTOOL_VERSION%%:*} - ${LIBTOOL_VERSION##*:}))" \
        -Wl,--version-script="$scratch/map"
    abidw --no-architecture --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed \
        --no-parameter-names --drop-undefined-syms --type-id-style hash \
        --out-file "$scratch/$1.abi" "$scratch/$1.so"
    sed -i 's/^ *//' "$scratch/$1.abi"
}

# Flags and limits belong to no function's type, so abidw does not see them.
list_constants() {
    include_headers >"$scratch/constants.c"
    ${CC:-cc} -E -P -dD -I"$include" "$scratch/constants.c" |
        grep -vE '^#define WEIR_([A-Z0-9_]*_H *$|API|EXPORT|NODISCARD|VERSION_|[A-Z0-9_]* ")' |
        grep -owE 'WEIR_[A-Z0-9_]+' | sort -u >"$scratch/names"
    {
        printf '#include <stdio.h>\nint main(void) {\n'
        sed 's/.*/printf("& %lld\\n", (long long)&);/' "$scratch/names"
        echo '}'
    } >>"$scratch/constants.c"
    ${CC:-cc} -I"$include" "$scratch/constants.c" -o "$scratch/constants"
    "$scratch/constants" >"$scratch/constants.txt"
}

update() {
    list_constants
    for library; do
        exports "$library" >"$scratch/map"
        cp "$scratch/map" "$record/$library.map"
        describe "$library"
    done
    cp "$scratch"/*.abi "$scratch/constants.txt" "$record"
}

# Additions count too, so that the record never falls behind.
check() {
    same=true
    printf '[suppress_variable]\nname = public_structs\n' >"$scratch/suppressions"
    list_constants
    diff -u "$record/constants.txt" "$scratch/constants.txt" || same=false
    for library; do
        describe "$library"
        abidiff --harmless "$record/$library.abi" "$scratch/$library.abi" || same=false
        abidiff --no-architecture --fail-no-debug-info --suppressions "$scratch/suppressions" \
            "$record/$library.abi" ".libs/$library.so" || same=false
    done
    $same || {
        echo "$0: the interface has changed; see docs/packaging.md before 'make update-abi'" >&2
        exit 1
    }
}

case ${1-} in
exports | update | check) "$@" ;;
*)
    echo "usage: $0 exports | update | check LIBRARY..." >&2
    exit 2
    ;;
esac
