#!/bin/sh
# embed.sh NAME FILE: prints C source for a function NAME that returns FILE as a wr_gpu_image.
set -eu

bytes=$(od -An -v -tu1 "$2")
cat <<SOURCE
#include "backends/gpu/image.h"
wr_gpu_image $1(void);
static _Alignas(16) const unsigned char bytes[] = {
$(echo "$bytes" | sed 's/  *\([0-9][0-9]*\)/\1,/g')
};
wr_gpu_image $1(void) { return (wr_gpu_image){bytes, sizeof bytes}; }
SOURCE
