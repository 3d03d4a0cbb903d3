/** weir_wire - saving and loading plans
 *
 * A saved plan is protobuf, described by the installed weir.proto: XLA's messages wherever they can
 * say it, inside an envelope with a format version and a checksum. It belongs to no device, knows
 * kernels and functions by name only, and opens in every later release. The same plan gives the
 * same bytes. Loading checks all that running relies on, so any bytes are safe to try.
 *
 * Calls here work from any thread, and only those that take a path block. The caller frees bytes
 * and tables with weir_free().
 */
#ifndef WEIR_WIRE_H
#define WEIR_WIRE_H

#include <weir/builder.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Gives the bytes of a saved plan. */
WEIR_API weir_status weir_plan_encode(const weir_plan *plan, void **out_bytes, size_t *out_size);

/** Makes a plan of such bytes. Damage is WEIR_MALFORMED, and a newer format WEIR_UNSUPPORTED. */
WEIR_API weir_status weir_plan_decode(const void *bytes, size_t size, weir_plan **out_plan);

/** Returns whether bytes claim to be a saved plan, of any version, whole or not. */
WEIR_API bool weir_plan_recognize(const void *bytes, size_t size);

/** Writes a saved plan to a file. If that fails or is interrupted, the old file stays whole. */
WEIR_API weir_status weir_plan_save(const weir_plan *plan, const char *path);

/** Reads a saved plan from a file. */
WEIR_API weir_status weir_plan_load(const char *path, weir_plan **out_plan);

/** Gives a thunk, with all below it, as XLA's ThunkProto. It is WEIR_FAILED_PRECONDITION if XLA's
 * messages cannot say it; a whole plan can always be saved. */
WEIR_API weir_status weir_thunk_to_proto(const weir_thunk *thunk, void **out_bytes,
                                         size_t *out_size);

/** Adds the thunk in a ThunkProto to a builder. Its slices are checked against the builder's
 * buffers, which stand for XLA's allocations; one that leaves them is WEIR_OUT_OF_RANGE. */
WEIR_API weir_status weir_builder_thunk_from_proto(weir_builder *builder, const void *bytes,
                                                   size_t size);

/** Gives a table as XLA's DynamicMemcpyThunkProto.Offsets. */
WEIR_API weir_status weir_offsets_to_proto(const weir_offsets *offsets, void **out_bytes,
                                           size_t *out_size);

/** Makes a table of such a message. */
WEIR_API weir_status weir_offsets_from_proto(const void *bytes, size_t size,
                                             weir_offsets **out_offsets);

#ifdef __cplusplus
}
#endif

#endif
