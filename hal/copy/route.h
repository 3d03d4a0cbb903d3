/*
 * The router, which alone decides by which method a copy goes. It is a function of plain values,
 * and route.c is one table. dispatch.c works out the values, and acts on the answer.
 */
#ifndef WEIR_COPY_ROUTE_H
#define WEIR_COPY_ROUTE_H

#include <weir/backend.h>

/* Where memory is, as the copying device sees it. Each is a bit, so that they make sets. */
typedef enum wr_place {
    WR_LOCAL = 1 << 0,    /* The device's own memory, or managed memory. */
    WR_PINNED = 1 << 1,   /* On the host, in reach of the driver and of kernels. */
    WR_PAGEABLE = 1 << 2, /* In reach of the host's processors only. */
    WR_PEER = 1 << 3,     /* On another device, in reach of kernels. */
    WR_SIBLING = 1 << 4,  /* On another device, in reach of the driver's peer copy only. */
    WR_FOREIGN = 1 << 5,  /* On another device, and out of reach. */
    WR_LENT = 1 << 6,     /* On the host, and the caller's again as soon as the call returns. */
    WR_FILE = 1 << 7      /* In a file. */
} wr_place;

enum {
    WR_ON_HOST_SIDE = WR_PINNED | WR_PAGEABLE,
    WR_ON_OTHER_DEVICE = WR_PEER | WR_SIBLING | WR_FOREIGN,
    WR_IN_KERNELS_REACH = WR_LOCAL | WR_PINNED | WR_PEER
};

typedef enum wr_method {
    WR_BY_KERNEL,
    WR_BY_DRIVER,
    WR_BY_HOST,    /* The host's processors, in the order of the stream. */
    WR_BY_FILE,    /* The host's threads read or write a file, in the order of the stream. */
    WR_BY_OWNER,   /* The other device whose memory it is, on a stream of its own. */
    WR_VIA_DEVICE, /* A kernel packs or unpacks device staging, which the driver carries. */
    WR_VIA_PINNED  /* In two halves through pinned staging, each with a route of its own. */
} wr_method;

typedef struct wr_route {
    wr_method method;
    bool like_dst; /* Staging has its bytes in the order of the destination; else of the source. */
} wr_route;

typedef struct wr_route_side {
    wr_place place;
    int64_t extent;        /* Contiguous bytes in a block, looking at this side alone. */
    int64_t merged_extent; /* The same, counting blocks that follow each other as one. */
} wr_route_side;

typedef struct wr_route_input {
    /* The copy. A fill has its destination's place as the source's too. */
    wr_route_side dst;
    wr_route_side src;
    int64_t size;
    int64_t extent;  /* Bytes that are contiguous on both sides. */
    bool plain;      /* It copies bytes as they are. */
    bool converts;   /* Then `size` and `extent` are of the wider type. */
    int growth;      /* If it does: the bytes that an element gains, or loses. */
    bool contiguous; /* It is one extent, or a list of pieces. */
    bool paged;      /* Its items are pages. */
    bool repeats;    /* Its source is broadcast. */
    bool staged;     /* One side is pinned staging. */
    bool alone;      /* There are no other copies with which it could share a launch. */
    bool listable;   /* It is a copy whose extents the host can list now, without waiting. */
    bool driver_can; /* The driver has a call for such a fill, or for these peers. */
    bool owner_can;  /* A device that owns one side can reach the other. */

    /* The stream, the device, and the caller's limits. */
    bool kernels;
    bool batches;
    bool capturing;
    bool host_memory;       /* The device's memory is the host's. */
    bool paced;             /* The rate is capped. */
    bool few_blocks;        /* The multiprocessors are capped. */
    int64_t device_staging; /* The bytes of device memory that staging may take. */
    const weir_backend_thresholds *thresholds;
} wr_route_input;

wr_route wr_route_choose(const wr_route_input *input);

#endif
