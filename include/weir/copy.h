/** weir_copy - plain, batched, strided and paged copies
 *
 * A copy runs in the order of its stream. Either side may be on the stream's device, on another
 * device, or on the host, pinned or not. If the two sides overlap, the result is as if all were
 * read before anything is written. Calls work from any thread.
 *
 * A call that takes buffers or views only enqueues the copy. Until the copy is done, which an event
 * or a synchronise tells, the host must not change the source, and must not read or change the
 * destination. The buffers may be released at once, and lists and host tables reused. A call that
 * takes a raw pointer says itself when it is done with that memory.
 *
 * Calls return WEIR_OK, or else WEIR_INVALID_ARGUMENT or WEIR_OUT_OF_RANGE for wrong arguments,
 * which are found before anything is enqueued. If memory runs out or the driver refuses, part of
 * the copy may have been enqueued.
 *
 * Copies of buffers can be captured in a graph, with two exceptions, which answer
 * WEIR_FAILED_PRECONDITION and add nothing to it. One is a copy that another device has to help
 * with, because neither kernels nor the driver reach its memory from here. The other is a page copy
 * without kernels whose table is in a buffer: it blocks until the host can read that table.
 *
 * Guide: copies.md, conversion.md. Examples: load_weights.c.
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
    WEIR_COPY_BY_HOST = 1 << 4          /**< The host's processors, in the order of the stream. */
};

/** Flags of weir_copy_options. */
enum {
    /** The caller promises that in this batch or page copy no byte is written twice, and none is
     * both read and written. That saves the work of finding out. */
    WEIR_COPY_UNIQUE = 1 << 0,
    /** Launch no kernel: leave every multiprocessor to other work. */
    WEIR_COPY_NO_KERNELS = 1 << 1
};

/** How a copy went. */
typedef struct weir_copy_report {
    size_t struct_size;
    uint64_t methods;    /**< The WEIR_COPY_BY_* that were picked. */
    uint64_t operations; /**< Launches and driver copies enqueued. */
} weir_copy_report;

/** Flags of weir_conversion. */
enum {
    /** Too large a value, and an infinity, become the largest finite value of the same sign. */
    WEIR_CONVERT_SATURATE = 1 << 0
};

/** A change of element type that a strided, batched or paged copy makes on the way. The destination
 * is f64, f32, f16, bf16 or an fp8 type. The source is one of those, pred, or an integer of 8 to 64
 * bits. Two equal types of any kind, with no factor and no flag, make a plain copy.
 *
 * Each value is rounded once, to nearest even, subnormals included. With a factor, the value is
 * first multiplied by it in f32. A NaN stays a NaN. Too large a value becomes an infinity, or
 * saturates if the type has none. The struct is read before the call returns. See conversion.md. */
typedef struct weir_conversion {
    size_t struct_size;
    uint64_t flags; /**< WEIR_CONVERT_* flags. */
    weir_type dst_type;
    weir_type src_type;
    /** Factors of type f32, or NULL. They are read in the order of the stream, from any memory but
     * the destination's, and broadcast by NumPy's rules: to the shape of the views, or in a page
     * copy to that of a slot. There, one more axis in front gives each view of the destination its
     * own. A batch of pieces takes a single factor. */
    const weir_view *scale;
    const float *factor; /**< In place of `scale`: one factor for all elements, or NULL. */
} weir_conversion;

/** Limits on a copy. A field that is 0 takes its default. By default a copy between the host and a
 * GPU uses only a few multiprocessors, so that other work can run beside it. */
typedef struct weir_copy_options {
    size_t struct_size;
    uint64_t flags;                /**< WEIR_COPY_* flags. */
    uint64_t max_bytes_per_second; /**< A cap on the rate. */
    uint32_t max_multiprocessors;  /**< A cap on those used; see also WEIR_COPY_NO_KERNELS. */
    uint32_t staging_threads;      /**< A cap on the threads that move pageable memory. */
    /** A cap on intermediate memory. A copy that overlaps itself, and cannot be cut into parts that
     * go one after another, takes as much as it moves. */
    size_t staging_bytes;
    weir_copy_report *report;       /**< Filled in on return, if given. */
    const weir_conversion *convert; /**< NULL to copy the bytes as they are. */
} weir_copy_options;

/** One piece of a batch. */
typedef struct weir_piece {
    weir_buffer *dst;
    size_t dst_offset;
    weir_buffer *src;
    size_t src_offset;
    size_t size; /**< In bytes. If the copy converts, those of the destination. */
} weir_piece;

/** Paged memory, such as a KV cache, described once for many copies. It is a list of views, usually
 * one for each layer. Each view is cut into pages, and each page may be cut into slots, which hold
 * one token each. A page that is not cut counts as one slot. */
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

/** A list of page numbers, such as a block table. It names all the slots of its first page, then
 * all those of its second, and so on. The numbers are in host memory at `entries`, and are read
 * during the call; or, if that is NULL, in `buffer`, and are read in the order of the stream. If
 * both are NULL, the list is 0, 1, 2 and so on. */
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
    size_t count;      /**< Slots to move in each view. Each table must name at least so many. */
    size_t first_view; /**< The first of the destination's views to fill. */
    size_t view_count; /**< By default the rest, of which both sides must then have as many. */
    /** The source's first view is `first_view + src_view_shift`. */
    int64_t src_view_shift;
    /** Bytes from one entry of `dst_table` to the next, of either sign. 0 means adjacent ones. */
    int64_t dst_table_stride;
    int64_t src_table_stride; /**< The same for `src_table`. */
} weir_page_copy;

/** Enqueues a copy of `size` bytes. Unlike cudaMemcpyAsync(), it reads even a pageable source in
 * the order of the stream: refill the source, or read the destination, only once the copy is done.
 */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_copy(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                                      weir_buffer *src, size_t src_offset, size_t size);

/** Copies from any host memory to a buffer. `src` has been read when the call returns, and may then
 * be changed or freed; `dst` is written in the order of the stream. A copy of more than 256 KiB, or
 * to a file with WEIR_FILE_BLOCKING, may wait for the work that is queued before it. Cannot be
 * captured. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_upload(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                                        const void *src, size_t size);

/** Copies from a buffer to any host memory, after the work that is queued on the stream, and blocks
 * until `dst` holds the bytes. Like weir_stream_synchronize(), it returns a failure of that work,
 * or WEIR_RACE if the race checker has found one. Cannot be captured. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_download(weir_stream *stream, void *dst, weir_buffer *src,
                                          size_t src_offset, size_t size);

/** Copies `size` bytes between any two pointers, as cudaMemcpyAsync() does with cudaMemcpyDefault.
 * Between device, managed and pinned memory it only enqueues the copy, and can be captured; the
 * caller keeps that memory alive until the copy is done. A pageable source has been read when the
 * call returns, and a pageable destination has been written; such a call may wait for queued work,
 * and cannot be captured. On the host device, all memory counts as pageable except what weir has
 * allocated or registered. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_memcpy(weir_stream *stream, void *dst, const void *src,
                                        size_t size);

/** As weir_stream_memcpy(), for `height` rows of `width` bytes. A pitch is the distance in bytes
 * from the start of one row to the start of the next, and is at least `width`. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_memcpy_2d(weir_stream *stream, void *dst, size_t dst_pitch,
                                           const void *src, size_t src_pitch, size_t width,
                                           size_t height);

/** Sets `size` bytes at any pointer to the low byte of `value`. It waits, and can be captured, as
 * weir_stream_memcpy() does for the same destination. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_memset(weir_stream *stream, void *dst, int value, size_t size);

/** As weir_stream_memset(), for `height` rows of `width` bytes that begin `pitch` bytes apart. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_memset_2d(weir_stream *stream, void *dst, size_t pitch, int value,
                                           size_t width, size_t height);

/** Enqueues a list of copies, with the result of making them one after another. Adjacent pieces
 * merge. If any piece is wrong, none is copied. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_copy_batch(weir_stream *stream, const weir_piece *pieces,
                                            size_t count, const weir_copy_options *options);

/** Enqueues a copy between views of one shape and element size. A `dst` in which two elements
 * share a byte is refused. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_copy_view(weir_stream *stream, const weir_view *dst,
                                           const weir_view *src, const weir_copy_options *options);

/** Enqueues a copy from `srcs[i]` to `dsts[i]` for each of `count` pairs, with the result of
 * calling weir_stream_copy_view() for one pair after another. Pairs that do not depend on each
 * other share launches. If any pair is wrong, the error gives its index and nothing is copied. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_copy_views(weir_stream *stream, const weir_view *dsts,
                                            const weir_view *srcs, size_t count,
                                            const weir_copy_options *options);

/** Enqueues a fill that sets every element of `view` to the `view->element_size` bytes at `value`.
 * `value` is read before the call returns. Elements may coincide, as in a broadcast view or in
 * sliding windows. Does not block, and can be captured. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_fill_view(weir_stream *stream, const weir_view *view,
                                           const void *value);

/** Answers WEIR_INVALID_ARGUMENT, with a message that gives their indices, if two of the views
 * share a byte, even through different buffers. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_views_check_disjoint(const weir_view *views, size_t count);

/** Describes paged memory: each view is cut into pages along `page_axis`, and those into slots
 * along `slot_axis`, which may be WEIR_NO_AXIS. All views have the same sizes along those two.
 * The handle keeps the buffers alive. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_pages_create(const weir_view *views, size_t view_count,
                                       uint32_t page_axis, uint32_t slot_axis,
                                       weir_pages **out_pages);

/** Allocates pinned host memory for `page_count` pages like those of `cache`, in the layout that
 * swaps fastest: a page of each view lies right after the same page of the view before. The pool
 * has views of the same shapes and axes, apart from their number of pages, and undefined content.
 * Its elements have `element_size` bytes, for copies that convert; 0 keeps those of `cache`. The
 * memory is freed with the last reference to the pool. Blocks while the driver pins it. */
WEIR_NODISCARD
WEIR_API weir_status weir_pages_allocate_host_pool(const weir_pages *cache, size_t page_count,
                                                   uint32_t element_size, weir_pages **out_pages);

/** Gives one of the views, whose buffer is valid while `pages` is. Answers WEIR_OUT_OF_RANGE if
 * there is no such view. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_pages_view(const weir_pages *pages, size_t index, weir_view *out_view);

/** Adds a reference and returns `pages`. Does not block. */
WEIR_API weir_pages *weir_pages_retain(weir_pages *pages);

/** Drops a reference. Does not block. */
WEIR_API void weir_pages_release(weir_pages *pages);

/** Enqueues a copy of pages. Where either table has a negative entry, those slots are skipped. An
 * entry that is too large, in a table in host memory, fails the call with WEIR_OUT_OF_RANGE. In a
 * table in a buffer it is skipped, all other pages are copied, and the stream then fails with that
 * status. If a destination is named twice, the last source wins.
 *
 * Tables and source pages are read before any page is written. But if views of `dst` share memory
 * with each other, as layers that share one cache do, the result is that of copying one view after
 * another. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_copy_pages(weir_stream *stream, const weir_page_copy *copy,
                                            const weir_copy_options *options);

#ifdef __cplusplus
}
#endif

#endif
