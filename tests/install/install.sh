#!/bin/sh
# Installs into a temporary DESTDIR, and uses what is there as a program outside the project would.
# The compilers and pkg-config's answers are lists of words, and tests are called by name.
# shellcheck disable=SC2046,SC2086,SC2317

# shellcheck source=tests/command/common.sh
. "$WEIR_SOURCE_DIR/tests/command/common.sh"

root=$scratch/root
lib=$root$WEIR_LIBDIR
include=$root$WEIR_INCLUDEDIR

need_command() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

need_library() {
    [ -f "$lib/$1" ] || skip "$1 is not built"
}

in_build() {
    (cd "$WEIR_BUILD_DIR" && MAKEFLAGS='' $WEIR_MAKE -s "$1" DESTDIR="$root")
}

flags() {
    PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$lib/pkgconfig PKG_CONFIG_PATH='' \
        pkg-config "$@" weir
}

# use_language c|c++
# Sets $compiler.
use_language() {
    case $1 in
    c) compiler="$WEIR_CC -std=c11" ;;
    *) compiler="$WEIR_CXX -std=c++11" ;;
    esac
    need_command $compiler
    compiler="$compiler -Wall -Wextra -Wpedantic -Werror -x $1"
}

each_header_compiles() {
    use_language "$1"
    for header in "$include"/weir/*.h; do
        printf '#include <weir/%s>\n' "${header##*/}" "${header##*/}" |
            $compiler -I"$include" -fsyntax-only - || return 1
    done
}

all_headers_are_installed() {
    diff -r "$WEIR_SOURCE_DIR/include/weir" "$include/weir"
}

# program_runs LANGUAGE LIBRARY
program_runs() {
    use_language "$1"
    need_library "$2"
    need_command pkg-config
    case $2 in
    *.a) libraries=$(flags --static --libs | sed 's/-lweir/-l:libweir.a/') search= ;;
    *) libraries=$(flags --libs) search=$lib ;;
    esac
    $compiler $(flags --cflags) "$WEIR_SOURCE_DIR/tests/install/user.c" -o user $libraries &&
        LD_LIBRARY_PATH=$search ./user >output &&
        echo "$(flags --modversion): there and back" | diff - output
}

command_runs() {
    LD_LIBRARY_PATH=$lib "$root$WEIR_BINDIR/weir" info | grep host
}

# Older C libraries keep threads and dlopen in files of their own.
needs_only_the_c_library() {
    need_library libweir.so
    case $WEIR_CC in *-fsanitize*) skip "a sanitizer brings its own library" ;; esac
    readelf -d "$lib/libweir.so" | grep -E 'NEEDED|RPATH|RUNPATH' >needed &&
        ! grep -vE '\[(libc|libm|libdl|libpthread|ld-.*|ld64)\.so' needed
}

# Symbols of type A name versions.
exports_only_public_names() {
    need_library libweir.so
    nm -D --defined-only "$lib/libweir.so" | awk '$2 != "A" { print $3 }' >exported &&
        grep -q '^weir_version' exported && ! grep -v '^weir_' exported
}

uninstall_leaves_nothing() {
    in_build uninstall && ! find "$root" ! -type d | grep .
}

check in_build install
check all_headers_are_installed
for language in c c++; do
    check each_header_compiles $language
    check program_runs $language libweir.so
    check program_runs $language libweir.a
done
check command_runs
check needs_only_the_c_library
check exports_only_public_names
check uninstall_leaves_nothing
finish
