/* Transfers of elements of under 8 bits, which share bytes in the plugin, low bits first. */
#ifndef WEIR_PJRT_PACKED_H
#define WEIR_PJRT_PACKED_H

#include "bindings/pjrt/layout.h"

/* Is done with `src` on return. */
weir_status wr_pjrt_upload_packed(weir_stream *stream, const weir_shape *shape, weir_buffer *dst,
                                  const wr_pjrt_host_array *src);

/* Writes `dst` in the order of the stream. */
weir_status wr_pjrt_download_packed(weir_stream *stream, const weir_shape *shape,
                                    const wr_pjrt_host_array *dst, weir_buffer *src);

#endif
