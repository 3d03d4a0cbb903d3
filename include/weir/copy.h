/** weir_copy - plain, batched, strided and paged copies
 *
 * Every copy is checked against its buffers and runs in the order of its stream. Either side may be
 * on the stream's device, on another device, or on the host, pinned or not. A copy that overlaps
 * itself reads before it writes. Calls here work from any thread, and only those that take a raw
 * host pointer wait for queued work, but for one case: a table in a buffer is read back where
 * kernels cannot be used. That, and a copy that needs a stream of another device, cannot be
 * captured. If memory runs out or the driver refuses, part of a copy may have been enqueued.
 *
 * Guide: copies.md. Examples: load_weights.c.
 */
#ifndef WEIR_COPY_H
#define WEIR_COPY_H

#include <weir/stream.h>
#include <weir/view.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Ways in which bytes are moved. One call can use several. */
enum {
    WEIR_COPY_BY_DRIVER = 1 << 0,       /**< The driver's plain copies. */
    WEIR_COPY_BY_DRIVER_BATCH = 1 << 1, /**< The driver's batched copy. */
    WEIR_COPY_BY_KERNEL = 1 << 2,       /**< weir's kernels. */
    WEIR_COPY_BY_STAGING = 1 << 3,      /**< Through an intermediate buffer. */
    WEIR_COPY_BY_HOST = 1 << 4 /**< The host's processors, from a callback in the stream. */
};

/** Flags of weir_copy_options. */
enum {
    /** A promise about a batch or pages: no byte is written twice, or both read and written. It
     * saves the work of finding out. */
    WEIR_COPY_UNIQUE = 1 << 0,
    /** Use no multiprocessor: only the driver's copies. */
    WEIR_COPY_NO_KERNELS = 1 << 1
};

/** How a copy went. */
typedef struct weir_copy_report {
    size_t struct_size;
    uint64_t methods;    /**< The WEIR_COPY_BY_* that were picked. */
    uint64_t operations; /**< Launches and driver copies enqueued. */
} weir_copy_report;

/** Limits on a copy. The defaults leave room for other work beside a transfer over the link. */
typedef struct weir_copy_options {
    size_t struct_size;
    uint64_t flags;                /**< WEIR_COPY_* flags. */
    uint64_t max_bytes_per_second; /**< A cap on the rate. */
    uint32_t max_multiprocessors;  /**< A cap on those used; see also WEIR_COPY_NO_KERNELS. */
    uint32_t staging_threads;      /**< A cap on the threads that move pageable memory. */
    size_t staging_bytes;     /**< Bounds intermediate memory, unless a view overlaps itself. */
    weir_copy_report *report; /**< Filled in on return, if given. */
} weir_copy_options;

/** One piece of a batch. */
typedef struct weir_piece {
    weir_buffer *dst;
    size_t dst_offset;
    weir_buffer *src;
    size_t src_offset;
    size_t size;
} weir_piece;

/** One side of paged copies, described once: a list of views that are cut into pages, and pages
 * that may be cut into slots. A page that is not cut is one slot. */
typedef struct weir_pages weir_pages;

/** The slot axis of pages that are not cut. */
#define WEIR_NO_AXIS UINT32_MAX

/** Flags of weir_page_table. */
enum {
    /** Entries name single slots: `page * slots in a page + slot`. */
    WEIR_TABLE_OF_SLOTS = 1 << 0,
    /** Every entry equals the first, which is the only one that is read: a stride of 0. */
    WEIR_TABLE_BROADCAST = 1 << 1
};

/** A list of pages, which stands for their slots one after another. It is in host memory at
 * `entries` or, if that is NULL, in `buffer`, where it is read in the order of the stream. With
 * neither, entry i is i. */
typedef struct weir_page_table {
    const void *entries;
    weir_buffer *buffer;
    size_t offset;  /**< Into `buffer`, in bytes. */
    size_t skip;    /**< Slots to pass over at the start of the list. */
    weir_type type; /**< WEIR_S32 or WEIR_S64. */
    uint32_t flags; /**< WEIR_TABLE_* flags. */
} weir_page_table;

/** Which pages to move. In each destination view, the slots that `dst_table` lists receive those
 * that `src_table` lists in the matching source view. Slots have the same shape on both sides, but
 * pages need not have as many of them, and the last page of a list may be partly used. */
typedef struct weir_page_copy {
    size_t struct_size;
    weir_pages *dst;
    weir_pages *src;
    weir_page_table dst_table;
    weir_page_table src_table;
    size_t count;      /**< Slots to move in each view. Each table has the entries that it takes. */
    size_t first_view; /**< The first of the destination's views to fill. */
    size_t view_count; /**< By default the rest, of which both sides must then have as many. */
    /** The source's first view is `first_view + src_view_shift`. */
    int64_t src_view_shift;
    /** Bytes from one entry of `dst_table` to the next, of either sign. 0 means adjacent ones. */
    int64_t dst_table_stride;
    int64_t src_table_stride; /**< The same for `src_table`. */
} weir_page_copy;

/** Enqueues a copy of `size` bytes. */
WEIR_API weir_status weir_stream_copy(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                                      weir_buffer *src, size_t src_offset, size_t size);

/** Copies from any host memory. `src` is read during the call and `dst` written in the order of the
 * stream, so a long copy may wait for queued work. Cannot be captured. */
WEIR_API weir_status weir_stream_upload(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                                        const void *src, size_t size);

/** Copies to any host memory, in the order of the stream, and blocks until `dst` holds the bytes.
 * Cannot be captured. */
WEIR_API weir_status weir_stream_download(weir_stream *stream, void *dst, weir_buffer *src,
                                          size_t src_offset, size_t size);

/** Copies `size` bytes between any two pointers, as cudaMemcpyAsync() does with cudaMemcpyDefault.
 * Between device, managed and pinned memory it only enqueues the copy, and can be captured; the
 * caller keeps that memory alive until the copy is done. A pageable source has been read when the
 * call returns, and a pageable destination has been written; such a call may wait for queued work,
 * and cannot be captured. On the host device, all memory counts as pageable except what weir has
 * allocated or registered. */
WEIR_API weir_status weir_stream_memcpy(weir_stream *stream, void *dst, const void *src,
                                        size_t size);

/** As weir_stream_memcpy(), for `height` rows of `width` bytes. A pitch is the distance in bytes
 * from the start of one row to the start of the next, and is at least `width`. */
WEIR_API weir_status weir_stream_memcpy_2d(weir_stream *stream, void *dst, size_t dst_pitch,
                                           const void *src, size_t src_pitch, size_t width,
                                           size_t height);

/** Sets `size` bytes at any pointer to the low byte of `value`. It waits, and can be captured, as
 * weir_stream_memcpy() does for the same destination. */
WEIR_API weir_status weir_stream_memset(weir_stream *stream, void *dst, int value, size_t size);

/** As weir_stream_memset(), for `height` rows of `width` bytes that begin `pitch` bytes apart. */
WEIR_API weir_status weir_stream_memset_2d(weir_stream *stream, void *dst, size_t pitch, int value,
                                           size_t width, size_t height);

/** Enqueues a list of copies, with the result of making them one after another. Adjacent pieces
 * merge. If any piece is wrong, none is copied. */
WEIR_API weir_status weir_stream_copy_batch(weir_stream *stream, const weir_piece *pieces,
                                            size_t count, const weir_copy_options *options);

/** Enqueues a copy between views of one shape and element size. `dst` must not overlap itself. */
WEIR_API weir_status weir_stream_copy_view(weir_stream *stream, const weir_view *dst,
                                           const weir_view *src, const weir_copy_options *options);

/** Enqueues a copy from `srcs[i]` to `dsts[i]` for each of `count` pairs, with the result of
 * calling weir_stream_copy_view() for one pair after another. Pairs that do not depend on each
 * other share launches. If any pair is wrong, the error gives its index and nothing is copied. */
WEIR_API weir_status weir_stream_copy_views(weir_stream *stream, const weir_view *dsts,
                                            const weir_view *srcs, size_t count,
                                            const weir_copy_options *options);

/** Enqueues a fill that sets every element of `view` to the `view->element_size` bytes at `value`.
 * `value` is read before the call returns. Elements may coincide, as in a broadcast view or in
 * sliding windows. Does not block, and can be captured. */
WEIR_API weir_status weir_stream_fill_view(weir_stream *stream, const weir_view *view,
                                           const void *value);

/** Answers WEIR_INVALID_ARGUMENT, with a message that gives their indices, if two of the views
 * share a byte, even through different buffers. Does not block. */
WEIR_API weir_status weir_views_check_disjoint(const weir_view *views, size_t count);

/** Describes paged memory: each view is cut into pages along `page_axis`, and those into slots
 * along `slot_axis`, which may be WEIR_NO_AXIS. All views have the same extents along those two.
 * The handle keeps the buffers alive. Does not block. */
WEIR_API weir_status weir_pages_create(const weir_view *views, size_t view_count,
                                       uint32_t page_axis, uint32_t slot_axis,
                                       weir_pages **out_pages);

/** Adds a reference and returns `pages`. Does not block. */
WEIR_API weir_pages *weir_pages_retain(weir_pages *pages);

/** Drops a reference. Does not block. */
WEIR_API void weir_pages_release(weir_pages *pages);

/** Enqueues a copy of pages. A pair with a negative entry is skipped. An entry that is too large
 * fails the call; in a table in a buffer, it is skipped and latches WEIR_OUT_OF_RANGE on the
 * stream. Where a destination is named twice the last wins. Tables and source pages are read
 * before any page is written. But if views of `dst` share memory with each other, as layers that
 * share one cache do, the result is that of copying one view after another. */
WEIR_API weir_status weir_stream_copy_pages(weir_stream *stream, const weir_page_copy *copy,
                                            const weir_copy_options *options);

#ifdef __cplusplus
}
#endif

#endif
