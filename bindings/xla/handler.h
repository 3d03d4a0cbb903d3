/*
 * A handler for XLA's FFI that runs an HLO module as a plan, on XLA's stream and in its buffers.
 *
 * The custom call has two string attributes: `backend`, which is "host", "cuda" or "hip", and
 * `program`, the module's text. Its operands and results are the module's, in row-major order, and
 * its output_to_operand_aliasing must say what the module's input_output_alias does.
 */
#ifndef WEIR_XLA_HANDLER_H
#define WEIR_XLA_HANDLER_H

#include "bindings/xla/abi.h"

/* Returns an error that XLA made, or NULL. On the host the work is done by then. */
void *wr_xla_handle(wr_xla_frame *frame);

#endif
