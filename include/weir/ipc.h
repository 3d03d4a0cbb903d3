/** weir_ipc - sharing buffers and events with another process on the same machine
 *
 * Exporting gives a few bytes, which you pass to the other process by any means. They are good for
 * one import, by a process of the same user in the same PID namespace, while the exporter runs.
 * The exporter may release its own handle at once: weir keeps the memory until the import has ended
 * or its process has. No file has a name, so nothing is left behind when a process is killed.
 *
 * Sharing orders no work, and the race checker sees one process. Order the two with a shared event.
 * Calls here work from any thread and may block briefly, but do not wait for queued work.
 *
 * Guide: links.md.
 */
#ifndef WEIR_IPC_H
#define WEIR_IPC_H

#include <weir/event.h>

#ifdef __cplusplus
extern "C" {
#endif

/** An offer of a buffer or an event to one importer. It is plain bytes. */
typedef struct weir_export {
    char bytes[64];
} weir_export;

/** As weir_buffer_allocate(), for memory that can be exported. Host memory can be exported only if
 * it comes from here, and each such allocation takes a file descriptor. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_allocate_shared(weir_device *device, weir_memory memory,
                                                 size_t size, weir_buffer **out_buffer);

/** Exports a buffer, which may be a slice, a wrapper or from a pool. Returns WEIR_UNSUPPORTED, with
 * the cause, for host memory that is not shared, and for device memory that the driver cannot
 * share. The importer's process maps the whole allocation that the buffer lies in. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_export(weir_buffer *buffer, weir_export *out_export);

/** Gives an ordinary buffer of exported memory, which is read-only or pinned if the exporter's was.
 * For memory of a GPU, `device` must be the same card, and the import must end before the exporter
 * does. Host memory outlasts the exporter.
 *
 * Returns WEIR_MALFORMED for bytes that are no export, and WEIR_NOT_FOUND if they have been used or
 * cancelled, or if their process is gone. After any other failure they can be used again. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_import(weir_device *device, const weir_export *exported,
                                        weir_buffer **out_buffer);

/** Exports an event. From now on it is one event in all the processes that import it: any of them
 * may record it, except in a capture, and a wait is for the latest record by any. Such a wait
 * fails with WEIR_IO_ERROR if the recorded work fails, or if the process that recorded ends too
 * soon. That process may end once it has waited for the event or for the stream that recorded it.
 *
 * Up to 65,536 records may be pending or have failed; one more returns WEIR_LIMIT_EXCEEDED. A
 * wrapped event is refused with WEIR_UNSUPPORTED, since weir does not see all its records.
 * weir_event_native() and weir_event_elapsed() know only this process's records. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_export(weir_event *event, weir_export *out_export);

/** Returns the device whose streams can record the event, without adding a reference. */
WEIR_API weir_device *weir_event_device(const weir_event *event);

/** Gives an exported event, as one that streams of `device` can record. That need not be the
 * exporter's device. Fails as weir_buffer_import() does. */
WEIR_NODISCARD
WEIR_API weir_status weir_event_import(weir_device *device, const weir_export *exported,
                                       weir_event **out_event);

/** Withdraws an export that nobody has imported, which would otherwise keep its memory until the
 * exporter ends. Either process may call it. Returns WEIR_NOT_FOUND if it is too late. */
WEIR_NODISCARD
WEIR_API weir_status weir_export_cancel(const weir_export *exported);

#ifdef __cplusplus
}
#endif

#endif
