/* The sizes by which the engine cuts up its work. Those by which it chooses a method come from each
 * device's backend, as weir_backend_thresholds. */
#ifndef WEIR_COPY_TUNING_H
#define WEIR_COPY_TUNING_H

enum {
    /* The driver starts on a batch only when it has read all of it, so batches begin short and
     * double. For very few copies, a call for each is cheaper. */
    WR_MIN_DRIVER_BATCH = 4,
    WR_FIRST_DRIVER_BATCH = 32,
    WR_MAX_DRIVER_BATCH = 256,

    /* Staging: its default and its least bound, and the streams and threads that work on it. */
    WR_STAGING_BYTES = 96 << 20,
    WR_MIN_STAGING_BYTES = 4 << 10,
    WR_STAGING_STREAMS = 3,
    WR_STAGING_THREADS = 12,
    /* A shorter chunk would spend more time waking threads, or waiting for a kernel's turn. */
    WR_MIN_CHUNK = 16 << 20,

    /* The chunk of a worker thread, two of which stay in its cache. Waking another thread would
     * take longer than copying one. */
    WR_THREAD_CHUNK = 2 << 20,

    /* By raw pointer: the upload that never waits, the longest that need not, and the bytes of
     * staging that queued ones may hold. */
    WR_SHORT_UPLOAD = 256 << 10,
    WR_MAX_BOUNCE = 8 << 20,
    WR_UPLOAD_BACKLOG = 128 << 20,

    /* A prepared list this short travels in a launch's arguments. */
    WR_SHORT_LIST = 512,

    /* A page table of this many entries is checked straight into pinned memory. */
    WR_LONG_TABLE = 4096,
    /* One of this many is worth waking threads for, which each take a part at a time. */
    WR_SHARED_TABLE = 128 << 10,
    WR_TABLE_PART = 4096,
    /* Of one this long on the device, the host fetches only a mask if that is all it needs. */
    WR_MASKED_TABLE = 8192,

    /* The pieces of a batch go in growing rounds, so that the device starts while the host prepares
     * more. The host prepares three pieces of 4 KiB while the bus carries one. */
    WR_FIRST_ROUND = 512,
    WR_ROUND_GROWTH = 3,
    WR_LARGEST_ROUND = 16384,

    /* Under a cap on the rate, how often in a second the driver's copies pause. */
    WR_PAUSES_PER_SECOND = 250
};

#endif
