#!/bin/sh
# The manual has no block of C that goes untested, and no link or function that does not exist.
# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

every_block_of_c_is_in_a_test() {
    for block in "$WEIR_BUILD_DIR"/tests/docs/*.inc; do
        grep -qF "#include \"tests/docs/${block##*/}\"" "$WEIR_SOURCE_DIR"/tests/*/*.c ||
            fail "no test includes ${block##*/}"
    done
}

every_link_leads_somewhere() {
    for page in "$WEIR_SOURCE_DIR/README.md" "$WEIR_SOURCE_DIR"/docs/*.md; do
        grep -o '](\([^):#]*\)[)#]' "$page" | sed 's/^](//; s/.$//' >links
        while read -r link; do
            [ -e "${page%/*}/$link" ] || fail "${page##*/} links to $link"
        done <links
    done
}

every_link_to_a_heading_finds_it() {
    for page in "$WEIR_SOURCE_DIR"/*.md "$WEIR_SOURCE_DIR"/docs/*.md; do
        grep -o ']([^):#]*#[^)]*)' "$page" | sed 's/^](//; s/)$//' >links
        while IFS='#' read -r file heading; do
            sed -n 's/^##* //p' "${page%/*}/${file:-${page##*/}}" | tr '[:upper:] ' '[:lower:]-' |
                tr -cd '[:alnum:]_\n-' >headings
            grep -qxF "$heading" headings || fail "${page##*/} links to $file#$heading"
        done <links
    done
}

every_name_is_in_a_header() {
    # shellcheck disable=SC2016
    grep -ho '`weir_[a-z0-9_]*[a-z0-9][`(]' "$WEIR_SOURCE_DIR/README.md" "$WEIR_SOURCE_DIR"/docs/*.md |
        tr -d '`(' | sort -u >names
    [ -s names ] || fail "no names were found"
    find "$WEIR_SOURCE_DIR/include" "$WEIR_SOURCE_DIR/bindings" -name '*.h' -exec cat {} + >headers
    while read -r name; do
        grep -qw "$name" headers || fail "no header has $name"
    done <names
}

check every_block_of_c_is_in_a_test
check every_link_leads_somewhere
check every_link_to_a_heading_finds_it
check every_name_is_in_a_header
finish
