/* Contiguous conversions of unequal lengths, each too short to be worth a launch of its own. */
#ifndef WEIR_COPY_CONVERT_LIST_H
#define WEIR_COPY_CONVERT_LIST_H

#include "hal/copy/convert.h"

/* They depend on no other, and convert alike. It begins as zeros, and the owner frees `pieces`. */
typedef struct wr_convert_list {
    weir_descriptor_conversion types;
    uint32_t remote_flags; /* Of each piece. */
    WR_ARRAY(weir_piece) pieces;
} wr_convert_list;

/* Takes a task of one block whose sides do not meet. One that suits no list is enqueued at once. */
weir_status wr_convert_list_add(wr_copier *copier, wr_convert_list *list, const wr_task *task);

weir_status wr_convert_list_enqueue(wr_copier *copier, const wr_convert_list *list);

#endif
