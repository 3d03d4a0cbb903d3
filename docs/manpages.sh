#!/bin/sh
# Writes a page of section 3 for each header, and a link to it for each of its functions.
#
#     manpages.sh VERSION FOLDER HEADER...
set -eu
version=$1
folder=$2
shift 2

rm -rf "$folder"
mkdir -p "$folder"
for header; do
    page=$(sed -n '1s|^/\*\* \([a-z_]*\) - .*|\1|p' "$header").3
    ${AWK:-awk} -v version="$version" -f "$(dirname "$0")/manpage.awk" "$header" >"$folder/$page"
    sed -n 's/^\.SS \(weir_[a-z0-9_]*\)()$/\1/p' "$folder/$page" | while read -r name; do
        echo ".so man3/$page" >"$folder/$name.3"
    done
done
