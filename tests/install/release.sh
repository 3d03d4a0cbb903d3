#!/bin/sh
# What a release is made of agrees with the sources: exports, version numbers and the tarball.
# Tests are called by name.
# shellcheck disable=SC2317

# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

packaging=$WEIR_SOURCE_DIR/packaging

version_script_matches_headers() {
    sh "$packaging/abi/abi.sh" exports "$1" | diff "$packaging/abi/$1.map" - ||
        fail "run 'make update-abi'"
}

packages_have_this_version() {
    holds "$packaging/debian/changelog" "weir ($WEIR_VERSION-"
    grep -x "Version: *$WEIR_VERSION" "$packaging/weir.spec"
}

# The dot files at the top serve only a checkout.
tarball_has_every_tracked_file() {
    [ -e "$WEIR_SOURCE_DIR/.git" ] || skip "the sources are not a checkout"
    command -v git >/dev/null || skip "git is not installed"
    MAKEFLAGS='' $WEIR_MAKE -s -C "$WEIR_BUILD_DIR" distdir distdir="$PWD/dist" || return
    (cd dist && find . -type f | cut -c3- | sort) >shipped
    git -C "$WEIR_SOURCE_DIR" ls-files >tracked || return
    ! grep -v '^\.' tracked | sort | comm -23 - shipped | sed 's/$/ is in no Makefile.mk/' | grep .
}

for script in "$packaging"/abi/*.map; do
    check version_script_matches_headers "$(basename "$script" .map)"
done
check packages_have_this_version
check tarball_has_every_tracked_file
finish
