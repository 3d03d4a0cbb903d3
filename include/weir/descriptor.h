/** weir_descriptor - copies for a backend's own kernels
 *
 * EXPERIMENTAL, like <weir/backend.h>. A descriptor is a list of moves that do not depend on each
 * other. A move has `count` items, and an item is one strided block. All has been checked and
 * normalised: nothing is empty, the device can reach every address, and a block overlaps neither
 * itself nor its own source, unless the two are the same bytes in the same order.
 *
 * The descriptor and its moves are valid only until `copy_descriptor` returns. A backend may take
 * as many launches as it likes. It must not write a byte beside a block, nor read one outside the
 * span from a block's first byte to its last.
 *
 * Guide: backends.md.
 */
#ifndef WEIR_DESCRIPTOR_H
#define WEIR_DESCRIPTOR_H

#include <weir/backend.h>
#include <weir/index_program.h>
#include <weir/view.h>

/** The version that this header describes, and its limits. */
enum {
    WEIR_DESCRIPTOR_VERSION = 2,
    WEIR_DESCRIPTOR_MAX_INLINE = 3072, /**< Inline bytes in a move, each list rounded up to 8. */
    WEIR_DESCRIPTOR_MAX_CONVERT_INLINE = 2048, /**< The same in a conversion. */
    WEIR_DESCRIPTOR_MAX_PATTERN = 16,          /**< Bytes in the pattern of a fill. */
    WEIR_DESCRIPTOR_MAX_PIECE = 65536,         /**< Bytes in a piece. */
    WEIR_DESCRIPTOR_FEW_ITEMS = 256,  /**< Items among which the last wins without scratch. */
    WEIR_DESCRIPTOR_ITEM_SCRATCH = 64 /**< Bytes of scratch for each item, where there are more. */
};

/** An array that a move refers to. An inline one is in ordinary host memory until the call returns,
 * and can travel in a kernel's arguments. Any other is read in the order of the stream, and may be
 * pinned memory across the bus. Either is aligned for its entries. */
typedef struct weir_descriptor_list {
    const void *address; /**< NULL if there is no such list. */
    size_t inline_size;  /**< In bytes; 0 if it is not inline. */
} weir_descriptor_list;

/** An axis of a block, with strides in bytes. */
typedef struct weir_descriptor_axis {
    int64_t count;        /**< At least 2. */
    int64_t dst_stride;   /**< Positive. */
    int64_t src_stride;   /**< Of any sign, or 0. */
    int64_t scale_stride; /**< Likewise, between the factors of a conversion; else 0. */
} weir_descriptor_axis;

/** An item of WEIR_PLACE_PIECES. */
typedef struct weir_descriptor_piece {
    uint64_t dst;
    uint64_t src;
    uint64_t size; /**< From 1 to WEIR_DESCRIPTOR_MAX_PIECE. */
} weir_descriptor_piece;

/** What a move writes. */
typedef enum weir_descriptor_kind {
    WEIR_DESCRIPTOR_COPY = 0,
    /** Byte i of each extent becomes `pattern[i % pattern_size]`. */
    WEIR_DESCRIPTOR_FILL = 1,
    /** Likewise, with the little-endian bytes of the program's `src_register` as the pattern. */
    WEIR_DESCRIPTOR_STORE = 2,
    /** Each element of the source, in the destination's type. Not with programs or pieces. */
    WEIR_DESCRIPTOR_CONVERT = 3
} weir_descriptor_kind;

/** The types and factors of a WEIR_DESCRIPTOR_CONVERT, with the meaning that weir_conversion gives
 * them. In such a move the axes count elements, `extent` is the larger of the two element sizes,
 * and `alignment` holds only for where each block begins: elements need not be aligned. */
typedef struct weir_descriptor_conversion {
    uint64_t scale;      /**< The address of the first factor, an aligned f32; or 0 for `factor`. */
    int64_t view_stride; /**< Bytes from the factors of one view to those of the next. */
    float factor;
    weir_type dst_type;
    weir_type src_type;
    uint8_t dst_size; /**< Of an element, in bytes. */
    uint8_t src_size;
    bool saturates;
    bool scales; /**< Else there is no factor. */
} weir_descriptor_conversion;

/** Where a side's block begins for item i: at `address + i * item_stride`, plus what follows. */
typedef enum weir_descriptor_placement {
    /** Nothing, and there is one item. */
    WEIR_PLACE_ONCE = 0,
    /** `table[i]`, an int64_t, if the side has a table. */
    WEIR_PLACE_OFFSETS = 1,
    /** The side's register of the program, run for item `first_item + i`. */
    WEIR_PLACE_PROGRAM = 2,
    /** In each of `view_count` views, `views[v]` and what weir_descriptor_pages says. */
    WEIR_PLACE_PAGES = 3,
    /** The address in `dst.table[i]`, a weir_descriptor_piece. The rank is 0. Copies only. */
    WEIR_PLACE_PIECES = 4
} weir_descriptor_placement;

/** How the items of a move depend on each other. Those that are skipped do not count. */
typedef enum weir_descriptor_order {
    /** None writes a byte that another reads or writes. */
    WEIR_ORDER_ANY = 0,
    /** As that, except that several may have the same destination, which the last of them gets.
     * With programs and pages only. */
    WEIR_ORDER_LAST_WINS = 1,
    /** Each, and its program, sees all that those before it wrote. Not with pages. */
    WEIR_ORDER_SERIAL = 2
} weir_descriptor_order;

/** How a side of WEIR_PLACE_PAGES finds item i. With `j = i + skip`, its entry `e` is
 * `table[j / span]` or, without a table, `j / span`. If either side's entry is negative, the item
 * is skipped. Otherwise, if either is `limit` or more, it is skipped and the fault word set to 1.
 * Else, with `n = e * span + j % span`, it is `n / group * outer_stride + n % group * inner_stride`
 * bytes into the view. Most often `span` and `group` are 1. */
typedef struct weir_descriptor_pages {
    weir_descriptor_list views; /**< Addresses, as uint64_t. */
    int64_t skip;
    int64_t span;
    int64_t limit;
    int64_t group;
    int64_t outer_stride;
    int64_t inner_stride;
    uint64_t entry_size; /**< 4 or 8. Entries are signed. */
} weir_descriptor_pages;

/** The destination or the source of a move. With pieces, all but the table is zero. */
typedef struct weir_descriptor_side {
    uint64_t address;
    int64_t item_stride;
    weir_descriptor_list table;
    weir_descriptor_pages pages;
} weir_descriptor_side;

/** A register number that stands for none: it adds nothing, and skips nothing. */
enum {
    WEIR_DESCRIPTOR_NO_REGISTER = 255
};

/** Says that each item of a serial store is `element = element OP operand`, as in a histogram, and
 * that nothing else in the program reads what the move writes. Any order then gives the same bytes,
 * so a backend may use atomics, also on the aligned 4 bytes around a smaller element. It may
 * instead ignore this, and run the whole program in order. */
typedef struct weir_descriptor_accumulation {
    uint32_t length;          /**< The instructions that give all but `src_register`. */
    uint8_t opcode;           /**< OP, a weir_operator; or 0 if the move is not such a store. */
    uint8_t bits;             /**< Of the element; 1 for a predicate, where any byte but 0 is 1. */
    uint8_t is_signed;        /**< Likewise. */
    uint8_t operand_register; /**< Holds the operand after `length` instructions. */
} weir_descriptor_accumulation;

/** The program of WEIR_PLACE_PROGRAM. */
typedef struct weir_descriptor_program {
    weir_descriptor_list code;    /**< Of weir_index_instruction. */
    weir_descriptor_list scalars; /**< Of int64_t. */
    weir_descriptor_list tables;  /**< Addresses, as uint64_t. */
    int64_t first_item;
    uint32_t length; /**< Of the code. */
    uint8_t dst_register;
    uint8_t src_register;
    uint8_t when_register;                     /**< The item is skipped where this is 0. */
    uint8_t register_count;                    /**< The code names only registers below this. */
    weir_descriptor_accumulation accumulation; /**< Counts only with WEIR_ORDER_SERIAL. */
} weir_descriptor_program;

/** A block of `extent` contiguous bytes repeated along the axes, moved once for each item. Axes are
 * in rising order of their destination's stride, and are merged with each other and with the extent
 * wherever both sides allow: in a transpose, the extent is one element. */
typedef struct weir_descriptor_move {
    weir_descriptor_kind kind;
    weir_descriptor_placement placement;
    weir_descriptor_order order;
    /** A power of two, at most 16, that divides the size of each extent and its address on both
     * sides, for every item. */
    uint32_t alignment;
    int64_t count;      /**< Items; for pages, those in one view. */
    int64_t view_count; /**< For pages; else 1. */
    int64_t extent;     /**< For pieces, their mean size, rounded up. */
    int64_t max_piece;  /**< For pieces, the largest size; else 0. */
    uint32_t rank;
    uint32_t pattern_size; /**< Divides `extent`. At most 8 in a store. */
    unsigned char pattern[WEIR_DESCRIPTOR_MAX_PATTERN];
    /** Device memory of undefined content, aligned to 16, where the last wins among more than a few
     * items: WEIR_DESCRIPTOR_ITEM_SCRATCH times `count` bytes. */
    uint64_t scratch;
    weir_descriptor_side dst;
    weir_descriptor_side src;
    weir_descriptor_program program;
    weir_descriptor_conversion conversion;
    weir_descriptor_axis axes[WEIR_MAX_RANK]; /**< Those past `rank` are undefined. */
} weir_descriptor_move;

/** Flags of weir_descriptor: a side of some move is across the bus, on the host or a peer. The
 * backend should then use no more multiprocessors than fill the bus. */
enum {
    WEIR_DESCRIPTOR_REMOTE_DST = 1 << 0,
    WEIR_DESCRIPTOR_REMOTE_SRC = 1 << 1
};

/** What a backend's copy_descriptor takes. It answers WEIR_UNSUPPORTED for another version. */
struct weir_descriptor {
    uint32_t version;
    uint32_t flags;                /**< WEIR_DESCRIPTOR_REMOTE_* flags. */
    uint32_t max_multiprocessors;  /**< The caller's cap on blocks, or on the host threads; or 0. */
    uint32_t move_count;           /**< At least 1. */
    uint64_t max_bytes_per_second; /**< Of bytes written, by all moves together; 0 for no limit. */
    uint64_t fault_word;           /**< The address of a uint32_t, if any entry can be too large. */
    const weir_descriptor_move *moves;
};

#endif
