#include "hal/copy/route.h"

enum {
    FEW_EXTENTS = 32,       /* A driver call for each of this many costs less than staging. */
    MANY_EXTENTS = 1 << 19, /* The bus takes longer over these than the host's threads to start. */
    TINY_EXTENT = 16,
    LONG_IN_FILE = 512 /* Extents that cost less to move one by one than to stage. */
};

/* What can be true of a copy. */
enum {
    KERNELS = 1 << 0,      /* Kernels may be used. */
    SMALL = 1 << 1,        /* A kernel would be done before the host's threads had begun. */
    LONG_EXTENTS = 1 << 2, /* The driver is as fast as a kernel. */
    PACKS_LONG = 1 << 3,   /* It would be, if the near side were packed like the far side. */
    FEW_CALLS = 1 << 4,    /* The driver's calls are few enough to beat staging. */
    DRIVER_CAN = 1 << 5,
    OWNER_CAN = 1 << 6,
    CAPTURING = 1 << 7,
    HOST_MEMORY = 1 << 8,
    SRC_IS_LONGER = 1 << 9, /* The source alone has longer extents than the copy. */
    DST_IS_LONGER = 1 << 10,
    FILE_ORDER = 1 << 11, /* It is a plain copy that keeps the extents of a file, or long ones. */
    CONVERTS = 1 << 12,
    /* It has very many tiny extents that lie apart in the host's memory, */
    SPARSE_ON_HOST = 1 << 13,
    SCATTERS_TINY = 1 << 14 /* or that a table scatters from one extent. */
};

enum {
    LOCAL = WR_LOCAL,
    PINNED = WR_PINNED,
    PAGEABLE = WR_PAGEABLE,
    PEER = WR_PEER,
    HOST = WR_ON_HOST_SIDE,
    OTHER = WR_ON_OTHER_DEVICE,
    DEVICES = WR_LOCAL | WR_PEER | WR_SIBLING,
    MAPPED = WR_IN_KERNELS_REACH,
    ANY = LOCAL | HOST | OTHER
};

typedef enum direction {
    EITHER_WAY,
    TO_FIRST,
    FROM_FIRST,
    NARROW_FIRST /* Either way, in a conversion whose narrower type is on the first side. */
} direction;

/* A rule serves copies between two sets of places, of which all of `needs` is true. Any staging is
 * laid out like the side that is in `first`, and holds that side's type. */
typedef struct rule {
    unsigned first;
    unsigned second;
    direction way;
    unsigned needs;
    wr_method method;
} rule;

/* The first rule that fits decides. */
static const rule rules[] = {
    /* In device memory, where a copy can be so short that each rule before its own would show. */
    {LOCAL | PEER, LOCAL | PEER, EITHER_WAY, KERNELS | LONG_EXTENTS, WR_BY_DRIVER},
    {LOCAL, LOCAL, TO_FIRST, KERNELS, WR_BY_KERNEL},

    /* Within the host. A kernel would take the bytes over the bus and back. */
    {PINNED, PINNED, EITHER_WAY, KERNELS | SMALL, WR_BY_KERNEL},
    {HOST, HOST, EITHER_WAY, 0, WR_BY_HOST},

    /* The host converts if its type is the wider, so that the narrower one crosses the bus. */
    {LOCAL, PINNED, EITHER_WAY, CONVERTS | KERNELS | SMALL, WR_BY_KERNEL},
    {LOCAL, HOST, NARROW_FIRST, CONVERTS, WR_VIA_PINNED},

    /* Each such extent is a packet on the bus. The host packs several in the time of one. */
    {LOCAL, PINNED, EITHER_WAY, KERNELS | SPARSE_ON_HOST, WR_VIA_PINNED},

    /* The few blocks that work the bus would take longer to find the places than to read. */
    {PINNED, LOCAL, FROM_FIRST, KERNELS | SCATTERS_TINY, WR_VIA_DEVICE},

    /* Where kernels reach both sides. The driver's copy engines take no multiprocessor from the
     * caller's work, so they carry all that they can carry at full speed. */
    {LOCAL, PINNED, EITHER_WAY, KERNELS | LONG_EXTENTS, WR_BY_DRIVER},
    {PINNED | PEER, LOCAL, EITHER_WAY, KERNELS | PACKS_LONG, WR_VIA_DEVICE},
    {MAPPED, MAPPED, EITHER_WAY, KERNELS, WR_BY_KERNEL},

    /* Otherwise the driver, unless that takes many calls. A graph cannot hold the alternative
     * between devices, which is a stream of the other one. */
    {LOCAL, PINNED, EITHER_WAY, DRIVER_CAN | FEW_CALLS, WR_BY_DRIVER},
    {DEVICES, DEVICES, EITHER_WAY, DRIVER_CAN | FEW_CALLS, WR_BY_DRIVER},
    {DEVICES & OTHER, DEVICES, EITHER_WAY, DRIVER_CAN | CAPTURING, WR_BY_DRIVER},

    /* Another device does the copy itself, or else its half of one through the host. */
    {OTHER, ANY, EITHER_WAY, OWNER_CAN, WR_BY_OWNER},
    {ANY, OTHER, NARROW_FIRST, CONVERTS, WR_VIA_PINNED},
    {OTHER, ANY, EITHER_WAY, 0, WR_VIA_PINNED},

    /* Only the host reaches pageable memory. Kernels do the rearranging if they may; else it. */
    {PAGEABLE, LOCAL, EITHER_WAY, KERNELS, WR_VIA_PINNED},
    {LOCAL, PAGEABLE, EITHER_WAY, 0, WR_VIA_PINNED},

    /* Short extents and no kernels. The host rearranges, if that leaves the driver longer ones. */
    {LOCAL, LOCAL, EITHER_WAY, HOST_MEMORY, WR_BY_HOST},
    {LOCAL, ANY, EITHER_WAY, CONVERTS, WR_VIA_PINNED},
    {LOCAL, ANY, FROM_FIRST, SRC_IS_LONGER, WR_VIA_PINNED},
    {LOCAL, ANY, TO_FIRST, DST_IS_LONGER, WR_VIA_PINNED},
    {LOCAL, ANY, EITHER_WAY, DRIVER_CAN, WR_BY_DRIVER},

    /* A file exchanges bytes with the host's memory only. Another method does all else. */
    {WR_FILE, HOST, EITHER_WAY, FILE_ORDER, WR_BY_FILE},
    {WR_FILE, LOCAL, EITHER_WAY, FILE_ORDER | HOST_MEMORY, WR_BY_FILE},
    {WR_FILE, ANY | WR_FILE, EITHER_WAY, 0, WR_VIA_PINNED},

    /* No queued work may touch lent memory. */
    {WR_LENT, ANY | WR_FILE, EITHER_WAY, 0, WR_VIA_PINNED},

    /* A fill that the driver has no call for: the host fills staging, and the driver carries it. */
    {ANY, ANY, EITHER_WAY, 0, WR_VIA_PINNED},
};

/* The extent from which the driver keeps up with a kernel, or INT64_MAX if it cannot stand in. */
static int64_t long_extent(const wr_route_input *in)
{
    const unsigned places = in->dst.place | in->src.place;
    /* Kernels keep to a rate more evenly. */
    if (!in->listable || !in->driver_can || in->paced)
        return INT64_MAX;
    /* Within a device the driver runs kernels of its own, which no cap would bind. */
    if (places == LOCAL && (!in->contiguous || in->few_blocks))
        return INT64_MAX;
    if (in->contiguous && in->alone)
        return 0;
    if (places == LOCAL)
        return in->thresholds->local_extent;
    return (places & PINNED) && in->batches ? in->thresholds->batch_extent
                                            : in->thresholds->call_extent;
}

static bool has_sparse_side(const wr_route_input *in)
{
    const bool dst = in->dst.place == WR_PINNED && in->dst.merged_extent <= TINY_EXTENT;
    const bool src = in->src.place == WR_PINNED && in->src.merged_extent <= TINY_EXTENT;
    return (dst || src) && in->size / MANY_EXTENTS >= in->extent && in->plain && in->listable &&
           !in->repeats && !in->capturing;
}

/* A backend that never packs on the device has measured no gain from this either. */
static bool scatters_tiny_extents(const wr_route_input *in)
{
    return in->paged && in->plain && in->extent <= TINY_EXTENT &&
           in->size / MANY_EXTENTS >= in->extent && in->src.merged_extent >= in->size &&
           in->device_staging >= in->size && !in->paced && in->thresholds->packed_copy != INT64_MAX;
}

static unsigned facts_of(const wr_route_input *in)
{
    const weir_backend_thresholds *thresholds = in->thresholds;
    const wr_route_side *far = in->dst.place != WR_LOCAL ? &in->dst : &in->src;
    const int64_t enough = long_extent(in);
    const bool packs = far->merged_extent >= enough && in->size >= thresholds->packed_copy &&
                       in->device_staging >= thresholds->packed_copy;
    const bool few = in->extent >= thresholds->short_extent || in->size / FEW_EXTENTS <= in->extent;
    const wr_route_side *file = in->dst.place == WR_FILE ? &in->dst : &in->src;
    const bool file_order = in->plain && (file->extent <= in->extent || in->extent >= LONG_IN_FILE);
    const bool sparse = has_sparse_side(in);
    const unsigned facts =
        (sparse && !in->staged ? SPARSE_ON_HOST : 0U) | (file_order ? FILE_ORDER : 0U) |
        (in->kernels ? KERNELS : 0U) | (in->size < thresholds->host_copy && !sparse ? SMALL : 0U) |
        (in->extent >= enough ? LONG_EXTENTS : 0U) | (packs ? PACKS_LONG : 0U) |
        (few ? FEW_CALLS : 0U) | (in->driver_can ? DRIVER_CAN : 0U) |
        (in->owner_can ? OWNER_CAN : 0U) | (in->capturing ? CAPTURING : 0U) |
        (in->host_memory ? HOST_MEMORY : 0U) | (in->src.extent > in->extent ? SRC_IS_LONGER : 0U) |
        (in->dst.extent > in->extent ? DST_IS_LONGER : 0U) |
        (scatters_tiny_extents(in) ? SCATTERS_TINY : 0U);
    /* The driver can carry only the plain half of a conversion. */
    return in->converts ? (facts | CONVERTS) & ~(unsigned)(LONG_EXTENTS | DRIVER_CAN) : facts;
}

wr_route wr_route_choose(const wr_route_input *input)
{
    const unsigned facts = facts_of(input);
    const unsigned dst = input->dst.place;
    const unsigned src = input->src.place;
    for (const rule *next = rules;; next++) {
        if (next->needs & ~facts)
            continue;
        if (next->way != FROM_FIRST && (dst & next->first) && (src & next->second) &&
            (next->way != NARROW_FIRST || input->growth < 0))
            return (wr_route){next->method, true};
        if (next->way != TO_FIRST && (src & next->first) && (dst & next->second) &&
            (next->way != NARROW_FIRST || input->growth > 0))
            return (wr_route){next->method, false};
    }
}
