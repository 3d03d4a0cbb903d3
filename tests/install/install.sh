#!/bin/sh
# install.sh [DESTDIR]: uses the installation under DESTDIR as a program outside the project would.
# With no argument, it installs into a temporary one first, and uninstalls at the end.
# The compilers and pkg-config's answers are lists of words, and tests are called by name.
# shellcheck disable=SC2046,SC2086,SC2317

# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

root=${1-$scratch/root}
lib=$root$WEIR_LIBDIR
include=$root$WEIR_INCLUDEDIR
examples=$root$WEIR_DOCDIR/examples

need_command() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

need_library() {
    [ -f "$lib/$1" ] || skip "$1 is not built"
}

# The path of an installed program, which configure may have been told to rename.
program_path() {
    echo "$root$WEIR_BINDIR/$(echo "$1" | sed "$WEIR_TRANSFORM")"
}

in_build() {
    (cd "$WEIR_BUILD_DIR" && MAKEFLAGS='' $WEIR_MAKE -s "$1" DESTDIR="$root")
}

flags() {
    PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$lib/pkgconfig PKG_CONFIG_PATH='' \
        pkg-config "$@" weir
}

# loader_of COMPILER: leaves a program that only calls the C library in ./probe.
loader_of() {
    printf '#include <stdio.h>\nint main(void) { return fclose(fopen("probe", "r")); }\n' |
        $1 - -o probe && readelf -l probe | grep interpreter
}

# use_language c|c++
# Sets $compiler.
use_language() {
    case $1 in
    c) compiler="$WEIR_CC -std=c11" ;;
    *) compiler="$WEIR_CXX -std=c++11" ;;
    esac
    need_command $compiler
    [ "$1" = c ] || [ "$(loader_of "$compiler -x c++")" = "$(loader_of "$WEIR_CC -x c")" ] ||
        skip "the C++ compiler has another C library"
    compiler="$compiler -Wall -Wextra -Wpedantic -Werror -x $1"
}

each_header_compiles() {
    use_language "$1"
    for header in "$include"/weir/*.h; do
        printf '#include <weir/%s>\n' "${header##*/}" "${header##*/}" |
            $compiler -I"$include" -fsyntax-only - || return 1
    done
}

# A later field would land in such padding, which an older program leaves undefined.
structs_that_grow_end_without_padding() {
    use_language c
    for header in "$include"/weir/*.h; do
        echo "#include <weir/${header##*/}>"
        awk '/^    size_t struct_size;/ { grows = 1 }
            match($0, /\(\*[a-z_]+\)\(/) { last = substr($0, RSTART + 2, RLENGTH - 4) }
            { sub(/\/\*.*/, "") }
            /^    +[a-z]/ && match($0, /[a-z_]+[[;]/) { last = substr($0, RSTART, RLENGTH - 1) }
            grows && /^}/ {
                sub(/;/, "", $2)
                printf "_Static_assert(offsetof(%s, %s) + sizeof ((%s *)0)->%s == sizeof(%s), \"\");\n",
                    $2, last, $2, last, $2
                grows = 0
            }' "$header"
    done >sizes.c
    holds sizes.c 'offsetof(weir_launch, '
    $compiler -I"$include" -fsyntax-only sizes.c
}

# compiles_with STATEMENT
compiles_with() {
    printf '#include <weir/builder.h>\nvoid f(weir_builder *b) { %s; }\n' "$1" |
        $compiler -I"$include" -fsyntax-only -
}

an_ignored_status_is_a_warning() {
    use_language "$1"
    printf '#if __GNUC__ < 11 && !defined(__clang__)\n#error\n#endif\n' | $compiler -E - ||
        skip "gcc warns from version 11"
    compiles_with 'weir_builder_end(b); (void)weir_builder_status(b)' || return
    ! compiles_with 'weir_builder_status(b)' 2>messages && holds messages unused-result
}

# A builder remembers its first failure, and weir_error_set() returns its argument.
every_status_must_be_used() {
    ! awk '/^WEIR_API weir_status/ && before != "WEIR_NODISCARD"; { before = $0 }' "$include"/weir/*.h |
        grep -vE ' weir_(builder_.*|error_set)\(' | sed 's/^/no WEIR_NODISCARD before: /' | grep .
}

all_headers_are_installed() {
    [ -f "$lib/pkgconfig/weir-pjrt.pc" ] || set -- -x pjrt.h
    diff -r "$@" "$WEIR_SOURCE_DIR/include/weir" "$include/weir"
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

pkg_config_names_the_plugin_only_if_it_is_there() {
    need_library pkgconfig/weir-pjrt.pc
    plugin=$(sed -n 's/^plugin=.{libdir}//p' "$lib/pkgconfig/weir-pjrt.pc")
    if [ -f "$lib/libweir.so" ]; then [ -f "$lib$plugin" ]; else [ -z "$plugin" ]; fi
}

command_runs() {
    installed weir info | grep host
}

# build SOURCE [FLAG]...: makes ./program, with $compiler.
build() {
    need_command pkg-config
    export LD_LIBRARY_PATH="$lib"
    $compiler $(flags --cflags) "$@" -o program $(flags --static --libs)
}

the_readmes_program_runs() {
    use_language "$1"
    awk '/^```/ { inside = /^```c$/; next } inside' "$root$WEIR_DOCDIR/README.md" >readme.c
    build readme.c && ./program
}

# use_checker thread|valgrind
# Sets $compiler, and $checker to what runs a program. The library is as it was installed.
use_checker() {
    case $WEIR_CC in *-fsanitize*) skip "the library has a sanitizer of its own" ;; esac
    case $1 in
    thread) compiler="$WEIR_CC -fsanitize=thread" checker='env TSAN_OPTIONS=halt_on_error=1' ;;
    *)
        need_command valgrind
        compiler=$WEIR_CC checker='valgrind -q --leak-check=full --error-exitcode=9'
        build "$WEIR_SOURCE_DIR/tests/install/user.c" || exit
        valgrind -q --tool=none ./program || skip "valgrind cannot read CC's debugging information"
        ;;
    esac
    (loader_of "$compiler -x c" && $checker ./probe) || skip "$1 cannot check what CC builds here"
}

correct_programs_are_clean_under() {
    use_checker "$1"
    for source in "$WEIR_SOURCE_DIR"/tests/install/*.c "$examples/pipeline.c"; do
        build "$source" && $checker ./program || return
    done
    build "$examples/ring_buffer.c" && $checker ./program host
}

a_race_is_still_reported() {
    use_checker thread
    build "$WEIR_SOURCE_DIR/tests/install/waits.c" || return
    ! $checker ./program racy 2>report && holds report 'data race'
}

a_plugin_does_not_export_the_static_library() {
    use_language c
    need_library libweir.a
    $compiler -shared -fPIC -fvisibility=hidden -I"$include" "$WEIR_SOURCE_DIR/tests/install/user.c" \
        -x none "$lib/libweir.a" -pthread -ldl -lm -o plugin.so || return
    nm plugin.so >all && holds all weir_device_open
    ! nm -D plugin.so | grep -E ' (weir|wr)_'
}

the_examples_and_guides_are_installed() {
    cd "$WEIR_SOURCE_DIR" || return
    for file in examples/*.[ch] examples/*.cu examples/*.py examples/*.hlo docs/*.md; do
        same "$file" "$root$WEIR_DOCDIR/$file"
    done
}

cmake_finds_it() {
    need_command cmake
    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(weir 99 QUIET PATHS "$lib/cmake" NO_DEFAULT_PATH)
if(weir_FOUND)
  message(FATAL_ERROR "a later release was asked for")
endif()
find_package(weir 0.1 REQUIRED PATHS "$lib/cmake" NO_DEFAULT_PATH)
add_executable(user "$WEIR_SOURCE_DIR/tests/install/user.c")
target_link_libraries(user weir::weir \$<TARGET_NAME_IF_EXISTS:weir::pjrt>)
END
    export CC="$WEIR_CC" MAKEFLAGS=
    cmake -S . -B build && cmake --build build && LD_LIBRARY_PATH=$lib build/user >output &&
        echo "$WEIR_VERSION: there and back" | diff - output
}

# build_backend OUTPUT [SED SCRIPT]: from the installed example, and linked to nothing of weir's.
build_backend() {
    use_language c
    need_command pkg-config
    sed "${2-}" "$examples/own_backend.c" >backend.c &&
        $compiler -shared -fPIC -pthread -fvisibility=hidden $(flags --cflags) backend.c -o "$1"
}

installed() {
    program=$1
    shift
    LD_LIBRARY_PATH=$lib WEIR_CONFORMANCE_DIR=$root$WEIR_CONFORMANCEDIR WEIR_TEST_EFFORT=5 \
        "$(program_path "$program")" "$@"
}

an_outside_backend_conforms() {
    build_backend own.so || return
    export WEIR_BACKENDS="$PWD/own.so" WEIR_TEST_FILTER=
    installed weir-conformance own:0 >results || fail "$(grep -v '^ok' results)"
    for name in a_wait_uses_the_current_record random_views random_pages every_wait_returns_a_race; do
        grep -q "^ok [0-9]* - $name on own:0\$" results || fail "$name did not pass"
    done
}

a_broken_backend_does_not_conform() {
    build_backend deaf.so 's/{.awaits = latest}/{.sets = NULL, .dst = latest}/' || return
    export WEIR_BACKENDS="$PWD/deaf.so" WEIR_TEST_FILTER=a_wait_uses_the_current_record
    ! installed weir-conformance own:0 streams >results || fail "$(cat results)"
    holds results 'not ok 1 - a_wait_uses_the_current_record on own:0'
    ! installed weir-conformance absent:0 streams >results || fail "$(cat results)"
}

info_names_the_backends_that_did_not_load() {
    build_backend own.so && build_backend twin.so &&
        build_backend old.so 's/= sizeof own/= sizeof own - 8/' &&
        build_backend empty.so 's/return &own/return own.name[0] ? NULL : \&own/' &&
        build_backend lame.so '/\.fill = /s/fill,/sizeof(char) ? NULL : fill,/' || return
    export WEIR_BACKENDS=./absent.so:./old.so::./empty.so:./lame.so:./own.so:./own.so:./twin.so:cuda:libm.so.6
    installed weir info >output || return
    [ "$(grep -cx -e own:0 -e host output)" -eq 2 ] || fail "$(cat output)"
    for cause in 'cannot load the backend ./absent.so' 'old.so: its table has' 'empty.so: its weir_backend_entry' \
        'lame.so: the backend own lacks the function fill' 'twin.so: there is already a backend own' \
        'cannot load the backend cuda' 'libm.so.6: it does not define weir_backend_entry'; do
        holds output "$cause"
    done
    ! grep 'backend ./own.so' output
}

the_guides_links_lead_to_what_is_installed() {
    cd "$root$WEIR_DOCDIR" || return
    grep -oE ']\([A-Za-z_./-]+[#)]' README.md CHANGELOG.md docs/*.md | sed 's/:](/ /; s/.$//' |
        while read -r page link; do
            [ -e "$(dirname "$page")/$link" ] || fail "$page links to $link, which is not installed"
        done
}

# Older C libraries keep threads and dlopen in files of their own.
needs_only_the_c_library() {
    need_library libweir.so
    case $WEIR_CC in *-fsanitize*) skip "a sanitizer brings its own library" ;; esac
    readelf -d "$lib/libweir.so" | grep NEEDED >needed &&
        ! grep -vE '\[(libc|libm|libdl|libpthread|ld-.*|ld64)\.so' needed
}

# Libtool names the folder of weir's libraries, if the loader would not look there.
no_rpath_leads_elsewhere() {
    need_library libweir.so
    case $WEIR_CC in *-rpath*) skip "LDFLAGS asks for an rpath" ;; esac
    readelf -d "$(program_path weir)" $(find "$lib"/libweir* "$lib"/weir* -name '*.so') >dynamic &&
        ! grep -E 'RPATH|RUNPATH' dynamic | grep -vF "[$WEIR_LIBDIR]"
}

# Symbols of type A name versions.
exports_its_version_script() {
    need_library "$1.so"
    awk '$2 == "{" { node = $1 } sub(/;$/, "", $1) && $1 ~ /^weir_/ { print $1 "@@" node }' \
        "$WEIR_SOURCE_DIR/packaging/abi/$1.map" | sort >listed
    nm -D --defined-only --with-symbol-versions "$lib/$1.so" | awk '$2 != "A" { print $3 }' |
        sort | diff listed -
}

uninstall_leaves_nothing() {
    in_build uninstall && ! find "$root" ! -type d | grep .
}

[ $# -gt 0 ] || check in_build install
check all_headers_are_installed
check every_status_must_be_used
check structs_that_grow_end_without_padding
for language in c c++; do
    check each_header_compiles $language
    check an_ignored_status_is_a_warning $language
    check program_runs $language libweir.so
    check program_runs $language libweir.a
    check the_readmes_program_runs $language
done
check correct_programs_are_clean_under thread
check correct_programs_are_clean_under valgrind
check a_race_is_still_reported
check a_plugin_does_not_export_the_static_library
check cmake_finds_it
check pkg_config_names_the_plugin_only_if_it_is_there
check command_runs
check an_outside_backend_conforms
check a_broken_backend_does_not_conform
check info_names_the_backends_that_did_not_load
check the_examples_and_guides_are_installed
check the_guides_links_lead_to_what_is_installed
check needs_only_the_c_library
check no_rpath_leads_elsewhere
for script in "$WEIR_SOURCE_DIR"/packaging/abi/*.map; do
    check exports_its_version_script "$(basename "$script" .map)"
done
[ $# -gt 0 ] || check uninstall_leaves_nothing
finish
