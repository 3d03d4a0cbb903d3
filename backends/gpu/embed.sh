#!/bin/sh
# embed.sh NAME FILE [XZ]: prints C source for a function NAME that returns FILE as a wr_gpu_image.
# With an xz command the bytes are stored packed, and the first call unpacks them.
set -eu

name=$1
file=$2
xz=${3-}
stored=$(mktemp)
trap 'rm -f "$stored"' EXIT
if [ -n "$xz" ]; then
    XZ_DEFAULTS='' XZ_OPT='' "$xz" --format=lzma -6e <"$file" >"$stored"
else
    cat "$file" >"$stored"
fi
bytes=$(od -An -v -tu1 "$stored")

cat <<SOURCE
#include "backends/gpu/image.h"
wr_gpu_image $name(void);
static _Alignas(16) const unsigned char stored[] = {
$(echo "$bytes" | sed 's/  *\([0-9][0-9]*\)/\1,/g')
};
SOURCE

if [ -z "$xz" ]; then
    echo "wr_gpu_image $name(void) { return (wr_gpu_image){stored, sizeof stored}; }"
    exit
fi
cat <<SOURCE
#include "backends/gpu/lzma.h"
#include <pthread.h>

static _Alignas(16) unsigned char bytes[$(wc -c <"$file")];
static size_t size;

static void unpack(void)
{
    if (wr_lzma_unpack(stored, sizeof stored, bytes, sizeof bytes))
        size = sizeof bytes;
}

wr_gpu_image $name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, unpack);
    return (wr_gpu_image){bytes, size};
}
SOURCE
