/* Floating-point numbers in HLO text, as the bits of any of XLA's formats. */
#ifndef WEIR_HLO_REAL_H
#define WEIR_HLO_REAL_H

#include "hal/hlo/scanner.h"

#include <weir/view.h>

/* Takes a decimal, `inf` or `nan(0xPAYLOAD)`. Like XLA, it rounds to a double and then to `type`,
 * ties to even, and refuses what the type cannot hold. */
weir_status wr_scan_real(wr_scanner *in, weir_type type, uint64_t *out_bits);

/* Rounds a double to a real type, ties to even. Beyond the type's range lies its infinity, else its
 * NaN, else its largest value. */
uint64_t wr_real_encode(weir_type type, double value);

double wr_real_decode(weir_type type, uint64_t bits);

#endif
