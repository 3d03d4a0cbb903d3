/** weir_wire - saving and loading plans
 *
 * A saved plan is a protobuf message, described by the installed weir.proto. It uses XLA's messages
 * for the thunks that they can express, inside an envelope with a format version and a checksum. It
 * belongs to no device, knows kernels and functions by name only, and opens in every later release.
 * The same plan always gives the same bytes. Loading checks all that running relies on, so it is
 * safe to load bytes from anywhere.
 *
 * Calls here work from any thread, and only those that take a path block. None keeps a pointer to
 * the bytes that it is given. The caller frees the bytes and tables that it gets with weir_free(),
 * and releases the plans.
 *
 * Guide: formats.md.
 */
#ifndef WEIR_WIRE_H
#define WEIR_WIRE_H

#include <weir/builder.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Serialises a plan. */
WEIR_NODISCARD
WEIR_API weir_status weir_plan_encode(const weir_plan *plan, void **out_bytes, size_t *out_size);

/** Makes a plan from what weir_plan_encode() gave. It returns WEIR_MALFORMED if the bytes are
 * damaged, and WEIR_UNSUPPORTED if they have a newer format. */
WEIR_NODISCARD
WEIR_API weir_status weir_plan_decode(const void *bytes, size_t size, weir_plan **out_plan);

/** Returns whether bytes begin as a saved plan does. It may still be of another version, damaged or
 * cut short. */
WEIR_API bool weir_plan_recognize(const void *bytes, size_t size);

/** Writes a saved plan to a file. If that fails or is interrupted, the old file stays whole. */
WEIR_NODISCARD
WEIR_API weir_status weir_plan_save(const weir_plan *plan, const char *path);

/** Reads a saved plan from a file. It fails as weir_plan_decode() does, or if the file cannot be
 * read. */
WEIR_NODISCARD
WEIR_API weir_status weir_plan_load(const char *path, weir_plan **out_plan);

/** Serialises a thunk and its children as XLA's ThunkProto. It returns WEIR_FAILED_PRECONDITION if
 * XLA's messages cannot express them. weir_plan_encode() has no such limit. */
WEIR_NODISCARD
WEIR_API weir_status weir_thunk_to_proto(const weir_thunk *thunk, void **out_bytes,
                                         size_t *out_size);

/** Adds the thunk in a serialised ThunkProto to a builder. The builder's buffers stand for XLA's
 * allocations, by number. It returns WEIR_OUT_OF_RANGE if a slice leaves its buffer. For a dynamic
 * memcpy that XLA's own loop drives, call weir_builder_set_iteration() first. */
WEIR_API weir_status weir_builder_thunk_from_proto(weir_builder *builder, const void *bytes,
                                                   size_t size);

/** Serialises a table as XLA's DynamicMemcpyThunkProto.Offsets. */
WEIR_NODISCARD
WEIR_API weir_status weir_offsets_to_proto(const weir_offsets *offsets, void **out_bytes,
                                           size_t *out_size);

/** Makes a table from a serialised DynamicMemcpyThunkProto.Offsets. */
WEIR_NODISCARD
WEIR_API weir_status weir_offsets_from_proto(const void *bytes, size_t size,
                                             weir_offsets **out_offsets);

#ifdef __cplusplus
}
#endif

#endif
