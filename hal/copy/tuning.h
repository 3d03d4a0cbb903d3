/* Every threshold by which the engine picks a method. They come from NVIDIA's H100 and H200. */
#ifndef WEIR_COPY_TUNING_H
#define WEIR_COPY_TUNING_H

enum {
    /* Over a link, runs from which the driver keeps up with a kernel: in a batch, and one by one.
     */
    WR_LINK_BATCH_RUN = 128 << 10,
    WR_LINK_CALL_RUN = 4 << 20,
    /* Within a device, a run that is worth a call of its own rather than a share in a launch. */
    WR_LOCAL_CALL_RUN = 32 << 20,
    /* Copies from which one batched call is cheaper than a call for each. */
    WR_MIN_DRIVER_BATCH = 4,
    /* The driver starts on a batch when it has listed all of it, so batches double from this. */
    WR_FIRST_DRIVER_BATCH = 32,

    /* Blocks that fill a link. Each keeps a multiprocessor from the caller's work. */
    WR_LINK_BLOCKS = 4,
    /* One less fills it with writes, once the launch is long enough to make up for its start. */
    WR_LONG_LINK_WRITE = 16 << 20,
    /* Half do, for aligned pages or pieces of this size, which kernels copy without a break. */
    WR_UNBROKEN_LINK_RUN = 4 << 10,
    /* From this size, short runs are gathered on the device so that the driver can carry them. */
    WR_MIN_DEVICE_STAGING = 8 << 20,
    /* From pinned to pinned memory, a kernel is done with less before a callback has begun. */
    WR_MIN_HOST_COPY = 2 << 20,

    /* Without kernels, the host rearranges runs shorter than this, unless there are few. */
    WR_SHORT_RUN = 16 << 10,
    WR_FEW_RUNS = 32,

    WR_STAGING_THREADS = 12, /* That move pageable memory. */

    /* By raw pointer: the upload that never waits, the longest copy that goes through one bounce
     * buffer, and the bytes of those that queued uploads may hold. */
    WR_SHORT_UPLOAD = 256 << 10,
    WR_MAX_BOUNCE = 8 << 20,
    WR_UPLOAD_BACKLOG = 128 << 20,

    /* Staging is shared among lanes. It keeps the link busy while a kernel waits for its turn. */
    WR_STAGING_BYTES = 96 << 20,
    WR_MIN_STAGING_BYTES = 4 << 10,
    WR_STAGING_LANES = 3,
    WR_MIN_LANE_PART = 16 << 20,

    /* A prepared list this short travels in a launch's arguments. */
    WR_SHORT_LIST = 512,

    /* A batch goes in growing waves, so that the device starts while the host prepares more. The
     * host prepares this many pieces of 4 KiB while a link carries one. */
    WR_WAVE_GROWTH = 3,
    WR_FIRST_WAVE = 512,
    WR_LARGEST_WAVE = 16384,

    /* Under a cap on the rate, how often in a second the driver's copies pause. */
    WR_PAUSES_PER_SECOND = 250
};

#endif
