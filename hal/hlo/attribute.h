/*
 * Decodes an instruction's attributes, beside the weir_hlo_attribute_*() calls of <weir/hlo.h>. A
 * failure names the file, line and instruction. Here an attribute that is absent is WEIR_MALFORMED:
 * test an optional one with weir_hlo_attribute_text().
 */
#ifndef WEIR_HLO_ATTRIBUTE_H
#define WEIR_HLO_ATTRIBUTE_H

#include "hal/hlo/module.h"
#include "hal/hlo/scanner.h"

/* A list with at most one entry for each dimension. */
typedef struct wr_hlo_list {
    uint32_t count;
    int64_t items[WR_HLO_MAX_RANK];
} wr_hlo_list;

/* `slice={[start:limit:stride], ...}` */
typedef struct wr_hlo_slice {
    uint32_t rank;
    struct {
        int64_t start, limit, stride;
    } axes[WR_HLO_MAX_RANK];
} wr_hlo_slice;

/* `padding=LOW_HIGH_INTERIORxLOW_HIGH...` */
typedef struct wr_hlo_padding {
    uint32_t rank;
    struct {
        int64_t low, high, interior;
    } axes[WR_HLO_MAX_RANK];
} wr_hlo_padding;

/* One dimension of `window={size=AxB stride=AxB pad=LOW_HIGHxLOW_HIGH ...}`. */
typedef struct wr_hlo_window_axis {
    int64_t size, stride, low, high, base_dilation, dilation;
} wr_hlo_window_axis;

/* Whether the value is `word`, in quotes or not: direction=LT, unique_indices=true,
 * custom_call_target="Sharding". */
bool wr_hlo_attribute_is(const weir_hlo_instruction *instruction, const char *name,
                         const char *word);

weir_status wr_hlo_attribute_integer(const weir_hlo_instruction *instruction, const char *name,
                                     int64_t *out_value);
weir_status wr_hlo_attribute_list(const weir_hlo_instruction *instruction, const char *name,
                                  wr_hlo_list *out_list);
weir_status wr_hlo_attribute_slice(const weir_hlo_instruction *instruction, wr_hlo_slice *out);
weir_status wr_hlo_attribute_padding(const weir_hlo_instruction *instruction, wr_hlo_padding *out);

/* Gives `rank` axes. What is not written is that of a plain window, but its size is then 0. */
weir_status wr_hlo_attribute_window(const weir_hlo_instruction *instruction, uint32_t rank,
                                    wr_hlo_window_axis *out_axes);

/* Takes a path such as {1,0}, moves `*shape` along it, and counts the leaves before that part. */
weir_status wr_scan_shape_path(wr_scanner *in, const weir_hlo_shape **shape, uint32_t *out_leaf);

#endif
