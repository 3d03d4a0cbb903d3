/** weir_pjrt - ordering streams against the buffers of a PJRT plugin
 *
 * These calls use the stream extension of any plugin, such as JAX's own for CUDA or ROCm. They are
 * in a small library of their own, which pkg-config knows as weir-pjrt. Include your own
 * pjrt_c_api.h for the structs that are only named here.
 *
 * The stream must be of the backend that the plugin runs on. A plugin's error comes back with its
 * message, and with its PJRT_Error_Code as weir_error_native_code(). Calls work from any thread.
 *
 * Guide: pjrt.md.
 */
#ifndef WEIR_PJRT_H
#define WEIR_PJRT_H

#include <weir/stream.h>

#ifdef __cplusplus
extern "C" {
#endif

struct PJRT_Api;
struct PJRT_Buffer;
struct PJRT_Device;

/** Returns WEIR_OK if the plugin has the stream extension. If it has not, this and the other calls
 * return WEIR_UNSUPPORTED. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_pjrt_find_stream_extension(const struct PJRT_Api *api);

/** Makes later work on `stream` wait until `buffer` is ready. The caller keeps the buffer's memory
 * alive while that work runs, by an external reference. The host does not wait for the buffer,
 * though a plugin may block until it has enqueued the work that writes it. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_wait_pjrt_buffer(weir_stream *stream, const struct PJRT_Api *api,
                                                  struct PJRT_Buffer *buffer);

/** Makes one of the external-ready streams of `device`, which must be the device of `stream`, wait
 * for the work now on `stream`. Pass its handle to PJRT_Client_CreateViewOfDeviceBuffer(), and the
 * view becomes ready after that work. It fails if `stream` has failed, or is being captured; a
 * later failure does not reach the view. The host does not wait. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_signal_pjrt_device(weir_stream *stream, const struct PJRT_Api *api,
                                                    struct PJRT_Device *device,
                                                    intptr_t *out_handle);

#ifdef __cplusplus
}
#endif

#endif
