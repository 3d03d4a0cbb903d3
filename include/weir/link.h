/** weir_link - sending views and pages to another process or machine
 *
 * A link joins this process to one peer through a transport: NCCL, RCCL, or a function of yours
 * that moves contiguous bytes, such as a call of MPI. weir packs what is sent into a few large
 * messages, and scatters them at the other end. It opens no socket itself.
 *
 * The n-th transfer at one end meets the n-th at the other, and one of the two must be a send and
 * the other a receive. The ends compare the number and type of the elements first. If they differ,
 * both fail with WEIR_INVALID_ARGUMENT and nothing is written. A transfer succeeds only once the
 * peer has confirmed its half. After any other failure the receiver's destination is undefined.
 *
 * A link is "broken" once its transport has failed or timed out. A link whose transport has
 * WEIR_TRANSPORT_IN_STREAM is also broken by any other transfer that fails. All later transfers
 * then fail with the same cause. Calls here work from any thread; those on one link take turns.
 *
 * Guide: links.md. Examples: mpi_link.c.
 */
#ifndef WEIR_LINK_H
#define WEIR_LINK_H

#include <weir/copy.h>

#ifdef __cplusplus
extern "C" {
#endif

/** One end of a connection to a peer. */
typedef struct weir_link weir_link;

/** One message in each direction, which must be able to travel at once, as in MPI_Sendrecv(). A
 * size of 0 means no message in that direction. */
typedef struct weir_exchange {
    const void *send;
    size_t send_size;
    void *receive;
    size_t receive_size;
    void *stream; /**< With WEIR_TRANSPORT_IN_STREAM, the CUstream or hipStream_t to enqueue on. */
} weir_exchange;

/** Flags of weir_transport. */
enum {
    /** Messages are in device memory, and `exchange` only enqueues them on a stream, with the
     * device current. Otherwise they are in host memory, and it returns when they have moved. */
    WEIR_TRANSPORT_IN_STREAM = 1 << 0
};

/** What carries a link's messages, reliably and in order. A function that fails returns the result
 * of weir_error_set(), and makes no other call of weir. Each is given `user`. */
typedef struct weir_transport {
    size_t struct_size;
    uint64_t flags; /**< WEIR_TRANSPORT_* flags. */
    void *user;
    /** Called by the thread that sends or receives, never by two at once. If it blocks, it needs
     * a time-out of its own. */
    weir_status (*exchange)(void *user, const weir_exchange *exchange);
    /** For WEIR_TRANSPORT_IN_STREAM, and optional: returns the failure of a queued message, if any.
     * A thread of weir's polls it, also while another is in `exchange`. */
    weir_status (*check)(void *user);
    /** Required with WEIR_TRANSPORT_IN_STREAM: makes all queued messages end soon. That thread
     * calls it once when the link breaks, and after it only `release` is called. It runs during an
     * `exchange` only if that has been stuck for a second. */
    void (*abort)(void *user);
    /** Optional. Called last, when the link is destroyed or could not be created. */
    weir_release_fn release;
} weir_transport;

/** How to create a link. */
typedef struct weir_link_options {
    size_t struct_size;
    /** A bound on the link's staging memory, at least 4096. The lower of the two ends' bounds
     * decides the size of messages. By default 32 MiB with WEIR_TRANSPORT_IN_STREAM, else 8 MiB. */
    size_t staging_bytes;
    /** With WEIR_TRANSPORT_IN_STREAM, how long a transfer may take once its stream has reached it,
     * which includes waiting for the peer. By default 10 minutes. It then fails with WEIR_IO_ERROR
     * and the native code ETIMEDOUT. */
    uint64_t timeout_ns;
} weir_link_options;

/** What one end sends or receives: a list of views, or of slots in pages.
 *
 * It stands for one sequence of elements: view after view, each in row-major order. A view of
 * `pages` counts as an array whose first axis is the listed slots, and whose other axes are those
 * of a slot. The two ends need agree only on the length of that sequence and the type of each
 * element. A view may have up to 14 axes that are longer than 1. */
typedef struct weir_payload {
    size_t struct_size;
    const weir_view *views; /**< Unless there are `pages`. */
    weir_pages *pages;
    size_t first_view; /**< The first view of `pages` to take. */
    size_t view_count; /**< With `pages`, by default the rest. */
    /** The slots of `pages`. For a negative entry zeros are sent, or what arrives is dropped. */
    weir_page_table table;
    int64_t table_stride;   /**< Bytes from one entry to the next. 0 means adjacent ones. */
    size_t count;           /**< Slots to move in each view of `pages`. */
    const weir_type *types; /**< The type of each view that is taken. Or NULL, and all have: */
    weir_type type;         /**< A view's element may be several numbers of its type. */
    /** If set, the type in which elements travel, and which the ends compare. This end converts
     * between its own type and that one. */
    weir_type convert;
} weir_payload;

/** The bytes of an ncclUniqueId. */
typedef struct weir_nccl_id {
    char bytes[128];
} weir_nccl_id;

/** Creates one end of a link, and blocks until the peer has created the other. The table is copied.
 * With WEIR_TRANSPORT_IN_STREAM the link serves streams of `device`; otherwise it serves those of
 * any device. */
WEIR_NODISCARD
WEIR_API weir_status weir_link_create(weir_device *device, const weir_transport *transport,
                                      const weir_link_options *options, weir_link **out_link);

/** As weir_link_create(), over an ncclComm_t of NCCL or RCCL whose GPU is `device`, to the rank
 * `peer` in it. The link takes the communicator over, since aborting it is the only way to stop
 * NCCL from waiting for a dead peer; ncclCommSplit() makes one for the purpose. weir destroys it
 * with the link, or when this call fails for any cause but a wrong argument, a missing library or a
 * device that cannot be used.
 */
WEIR_NODISCARD
WEIR_API weir_status weir_link_create_nccl(weir_device *device, void *communicator, int peer,
                                           const weir_link_options *options, weir_link **out_link);

/** Calls ncclGetUniqueId() in the library that goes with `device`. One end of a link calls this,
 * and passes the result to the other by any means. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_nccl_create_id(weir_device *device, weir_nccl_id *out_id);

/** As weir_link_create_nccl(), over a new communicator of just the two ends. They give the same
 * `id`, and the ranks 0 and 1. While NCCL waits for the peer to join, only its own limits apply. */
WEIR_NODISCARD
WEIR_API weir_status weir_link_connect_nccl(weir_device *device, const weir_nccl_id *id, int rank,
                                            const weir_link_options *options, weir_link **out_link);

/** Blocks until the link's transfers are done or have failed, then releases its transport and frees
 * it. While another link has a transfer queued, NCCL's communicator is destroyed later.
 * No other call may be using the link. NULL is ignored. */
WEIR_API void weir_link_destroy(weir_link *link);

/** Returns WEIR_OK, or the failure that broke the link. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_link_query(weir_link *link);

/** Sends `src`, which is read in the order of the stream and may be in any memory.
 *
 * With WEIR_TRANSPORT_IN_STREAM the call only enqueues, except where a copy of the same memory
 * would wait too, and a failure that it does not return latches on the stream. With any other
 * transport it blocks until the transfer is over, and returns its outcome. A wrong argument, or
 * a stream that is being captured, is refused before anything is sent, and does not count as a
 * transfer. Every other failure does. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_send(weir_stream *stream, weir_link *link,
                                      const weir_payload *src);

/** Receives into `dst`, which is written in the order of the stream. Nothing that the peer sends
 * can make it write elsewhere. It blocks and fails as weir_stream_send() does; with
 * WEIR_TRANSPORT_IN_STREAM it also blocks if weir's kernels cannot be used on `dst`. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_receive(weir_stream *stream, weir_link *link,
                                         const weir_payload *dst);

/** Takes the place of a send or a receive that this end cannot make, so that the peer's transfer
 * does not meet the next one. That transfer fails with WEIR_IO_ERROR and the text `cause`, and
 * writes nothing.
 *
 * With WEIR_TRANSPORT_IN_STREAM the call only enqueues, and the link breaks once the peer has been
 * told. With any other transport it blocks until the peer has been told, and then
 * returns WEIR_OK. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_skip_transfer(weir_stream *stream, weir_link *link,
                                               const char *cause);

#ifdef __cplusplus
}
#endif

#endif
