#!/bin/sh
# Each public function has a manual page that says what it returns, and what to read next.
# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

pages=$WEIR_BUILD_DIR/docs/man3

# section PAGE TITLE
section() {
    sed -n "/^\\.SH $2\$/,/^\\.SH /{/^\\.SH /!p;}" "$pages/$1.3"
}

each_header_names_its_guide_and_examples() {
    for header in "$WEIR_SOURCE_DIR"/include/weir/*.h; do
        page=$(sed -n '1s|^/\*\* \([a-z_]*\) - .*|\1|p' "$header")
        section "$page" 'SEE ALSO' | sed -n 's|^\.I .*/\([a-z]*/[^/]*\)$|\1|p' >files
        grep -q '^docs/' files || echo "${header##*/} does not end its opening with 'Guide: x.md.'"
        while read -r file; do
            [ -f "$WEIR_SOURCE_DIR/$file" ] || echo "${header##*/} names $file, which does not exist"
        done <files
    done >faults
    ! grep . faults
}

each_function_has_a_page_that_says_what_it_returns() {
    cat "$WEIR_SOURCE_DIR"/include/weir/*.h | tr '\n' ' ' |
        grep -o ' WEIR_API [a-z][a-z0-9_ *]*(' | sed 's/.*[ *]//; s/($//' >names
    holds names weir_stream_copy
    while read -r name; do
        section "$name" SYNOPSIS | grep -q "$name(" || echo "$name has no page"
        section "$name" 'RETURN VALUE' | grep -q . || echo "$name does not say what it returns"
    done <names >faults
    ! grep . faults
}

a_page_begins_with_its_function() {
    section weir_stream_launch_args NAME >name
    holds name 'weir_stream_launch_args \- enqueues a launch'
    section weir_stream_launch_args 'RETURN VALUE' >result
    holds result '.B WEIR_FAILED_PRECONDITION'
    section weir_stream_launch_args TYPES >types
    holds types '.SS weir_launch'
    section weir_stream_launch_args 'SEE ALSO' >also
    holds also '.BR weir_kernel_declare_parameters (3)'
    holds also '/docs/kernels.md'
    holds also '/examples/pipeline.c'
}

the_pages_format_without_warnings() {
    command -v groff >/dev/null || skip "groff is not installed"
    ! groff -man -ww -z -Tutf8 "$pages"/*.3 2>&1 | grep .
}

check each_header_names_its_guide_and_examples
check each_function_has_a_page_that_says_what_it_returns
check a_page_begins_with_its_function
check the_pages_format_without_warnings
finish
