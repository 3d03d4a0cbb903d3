/* Floating-point numbers in HLO text, as the bits of any of XLA's formats. */
#ifndef WEIR_HLO_REAL_H
#define WEIR_HLO_REAL_H

#include "hal/hlo/scanner.h"

#include <weir/tensor.h>

/* Takes a decimal, `inf` or `nan(0xPAYLOAD)`. Like XLA, it rounds to a double and then to `type`,
 * ties to even, and refuses what the type cannot hold. */
weir_status wr_scan_real(wr_scanner *in, weir_type type, uint64_t *out_bits);

#endif
