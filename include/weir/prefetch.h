/** weir_prefetch - data that is larger than the device, uploaded ahead of its use
 *
 * A prefetcher is for code that launches its work step by step and has no plan. It has items on the
 * host, such as the layers of a model, and one buffer on the device that is too small for all of
 * them. Acquire an item, enqueue the work that uses it, and release it. Meanwhile the prefetcher
 * uploads the items that it expects next, on a stream of its own, and orders those with your work.
 *
 * It expects an item to be followed by those that followed it last time, so a loop is learnt in one
 * pass and the uploads run on from its end into its next pass. A wrong guess costs only time. The
 * items that are used most stay on the device as far as they fit, spread evenly through the order,
 * and the others take turns in the rest of the buffer. Uploads overlap the work if the buffer holds
 * two of the largest items that take turns.
 *
 * Where a call takes a stream, it is one of the buffer's device, or NULL for work that the calling
 * thread does itself. A stream that a graph is capturing is refused. Calls work from any thread,
 * and do not block unless they say so.
 *
 * Guide: offloading.md. Examples: prefetch_layers.c.
 */
#ifndef WEIR_PREFETCH_H
#define WEIR_PREFETCH_H

#include <weir/stream.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Items on the host, and the device memory that they share. */
typedef struct weir_prefetcher weir_prefetcher;

/** What a prefetcher has done since it was created. Work counts as soon as it is enqueued. */
typedef struct weir_prefetcher_info {
    size_t struct_size;
    uint64_t bytes_uploaded;
    uint64_t bytes_written_back;
    uint64_t acquisitions;
    uint64_t misses; /**< Acquisitions of an item whose upload had not been enqueued yet. */
} weir_prefetcher_info;

/** Creates a prefetcher that keeps its items in `memory`, at offsets that are multiples of 256. It
 * takes no other device memory. All earlier work on `memory` must be done, and from now on only the
 * parts that are acquired may be touched. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_create(weir_buffer *memory, weir_prefetcher **out_prefetcher);

/** Adds a reference and returns `prefetcher`. */
WEIR_API weir_prefetcher *weir_prefetcher_retain(weir_prefetcher *prefetcher);

/** Drops a reference. Queued work goes on, and keeps its buffers until it is done. */
WEIR_API void weir_prefetcher_release(weir_prefetcher *prefetcher);

/** Replaces the device memory, for example with more when the items have grown. Items are uploaded
 * again as they are needed. It is WEIR_FAILED_PRECONDITION while one is acquired, and
 * WEIR_OUT_OF_RANGE if one would not fit. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_set_memory(weir_prefetcher *prefetcher, weir_buffer *memory);

/** Adds an item whose contents are the bytes of `buffers`, one after another, and gives its number.
 * Items are numbered from 0. Each buffer takes one copy, which is fastest from pinned memory. The
 * prefetcher keeps the buffers and may read them at any time; items must not share bytes that are
 * written back. An item that is larger than the device memory is WEIR_OUT_OF_RANGE. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_add_item(weir_prefetcher *prefetcher,
                                              weir_buffer *const *buffers, size_t count,
                                              size_t *out_item);

/** Appends `buffer` to an item that is not acquired, as room for its contents to grow into, as a KV
 * cache does. The item takes that much more device memory, but only its contents are uploaded.
 * weir_prefetcher_write_back() turns room into contents. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_extend_item(weir_prefetcher *prefetcher, size_t item,
                                                 weir_buffer *buffer);

/** Cuts an item's contents down to at most `size` bytes. The rest becomes room. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_truncate_item(weir_prefetcher *prefetcher, size_t item,
                                                   size_t size);

/** Says that the caller has changed the buffers of an item that is not acquired, so that it is
 * uploaded again. The prefetcher may be reading the buffers at any time, so call
 * weir_prefetcher_synchronize(), change them, and make this call, without acquiring, releasing or
 * expecting any item in between. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_invalidate_item(weir_prefetcher *prefetcher, size_t item);

/** Says in which order items will be acquired, round and round, and begins to upload the first. An
 * item may be listed several times. Without this call, the first pass is not prefetched. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_expect(weir_prefetcher *prefetcher, const size_t *items,
                                            size_t count);

/** Makes later work on `stream` wait until the item is on the device, and until the work that came
 * before its earlier releases is done. With NULL, the call blocks until then. It gives the item's
 * part of the device memory as a view of bytes, which work may use until the item is released.
 * Several items can be acquired at once, and one item several times. It is WEIR_OUT_OF_MEMORY if
 * the items that are acquired leave no gap that is large enough. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_acquire_item(weir_prefetcher *prefetcher, size_t item,
                                                  weir_stream *stream, weir_view *out_view);

/** Says that the work now on `stream` writes `size` bytes at `offset` of an acquired item, and
 * copies only those to its buffers, beside the stream's later work. Call it for every write, and do
 * not write those bytes again before the next acquisition. The range may reach into the item's
 * room, and the contents then grow to its end; it must not begin past their end. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_write_back(weir_prefetcher *prefetcher, size_t item,
                                                weir_stream *stream, size_t offset, size_t size);

/** Ends one acquisition: the item's memory may be reused after the work now on `stream`. The race
 * checker is told that this work reads the item. If the call fails, the item stays acquired. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_release_item(weir_prefetcher *prefetcher, size_t item,
                                                  weir_stream *stream);

/** Blocks until the uploads and write-backs that are enqueued are done, after which the host may
 * read the items' buffers. Returns the failure of any of them, or of work that they waited for. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_synchronize(weir_prefetcher *prefetcher);

/** Blocks until the queued work on the items is over, and makes the prefetcher usable again after
 * a copy or a stream that used it has failed. No item may be acquired. Each is uploaded afresh;
 * bytes that were being written back are undefined. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_clear_failure(weir_prefetcher *prefetcher);

/** Gives the statistics. The caller sets `out_info->struct_size`. */
WEIR_NODISCARD
WEIR_API weir_status weir_prefetcher_describe(weir_prefetcher *prefetcher,
                                              weir_prefetcher_info *out_info);

#ifdef __cplusplus
}
#endif

#endif
