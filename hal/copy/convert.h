/*
 * Copies that change the element type. Such a copy is a task like any other, which only kernels and
 * the host can carry out. Where it is staged, one half converts and the other is a plain copy.
 */
#ifndef WEIR_COPY_CONVERT_H
#define WEIR_COPY_CONVERT_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

/* A caller's weir_conversion, checked. */
typedef struct wr_conversion {
    weir_descriptor_conversion types; /* Without the address of the factors. */
    const weir_view *scale;
    bool changes_values; /* Else the types are the same, and the copy is a plain one. */
} wr_conversion;

weir_status wr_conversion_init(wr_conversion *conversion, const weir_conversion *asked);

/* Gives the conversion that a caller's options ask for, which it puts in `room`, or else NULL. */
static inline weir_status wr_conversion_read(const weir_copy_options *options, wr_conversion *room,
                                             const wr_conversion **out_conversion)
{
    const size_t end = offsetof(weir_copy_options, convert) + sizeof(void *);
    *out_conversion = options && options->struct_size >= end && options->convert ? room : NULL;
    return *out_conversion ? wr_conversion_init(room, options->convert) : WEIR_OK;
}

/* Checks the sizes of the elements, and that the scale broadcasts to the shape of `dst`. */
weir_status wr_conversion_check(const wr_conversion *conversion, const weir_view *dst,
                                uint32_t src_size);

/* Makes a task convert, and gives it its block, as wr_move_set_block() does. `scale` is the view of
 * the factors for this block, which has passed wr_conversion_check(), or NULL. */
bool wr_task_set_conversion(wr_task *task, const wr_conversion *conversion, const weir_view *dst,
                            const int64_t *src_strides, const weir_view *scale);

/* The factors that a task with a scale reads, each once. */
weir_view wr_task_factors(const wr_task *task);

/* Whether kernels, or else the host, can read those where they are. */
bool wr_can_read_factors(const wr_copier *copier, const wr_task *task, bool kernels);

/* Makes a move read a dense copy of them, from the start of its buffer. */
void wr_move_pack_factors(weir_descriptor_move *move);

#endif
