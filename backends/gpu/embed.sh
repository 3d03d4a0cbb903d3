#!/bin/sh
# embed.sh NAME FILE: prints C source that defines the wr_gpu_image NAME as the bytes of FILE.
set -eu

bytes=$(od -An -v -tu1 "$2")
echo '#include "backends/gpu/image.h"'
echo 'static _Alignas(16) const unsigned char bytes[] = {'
echo "$bytes" | sed 's/  *\([0-9][0-9]*\)/\1,/g'
echo '};'
echo "const wr_gpu_image $1 = {bytes, sizeof bytes};"
