/* A weir_pages: its views, grouped by layout and checked once, so that no copy has to do that. */
#ifndef WEIR_COPY_PAGES_H
#define WEIR_COPY_PAGES_H

#include "hal/base/error.h"
#include "hal/base/thread.h"
#include "hal/copy/task.h"
#include "hal/tensor/region.h"

/* What alike views have in common: their strides, and the kind and device of their memory. */
typedef struct wr_page_layout {
    weir_view slot; /* The axes of one slot. Its buffer is that of any of the views. */
    int64_t page_stride;
    int64_t slot_stride;
} wr_page_layout;

typedef struct wr_paged_view {
    wr_binding base;
    wr_region region; /* In the numbers of wr_byte_number(). */
    size_t layout;
} wr_paged_view;

/* Immutable. */
struct weir_pages {
    wr_references references;
    uint32_t page_axis;
    uint32_t slot_axis;
    int64_t page_count;
    int64_t slot_count; /* In a page. */
    wr_span hull;       /* Of the views. */
    bool shared;        /* Some views share memory with each other. */
    wr_paged_view *views;
    size_t view_count;
    wr_page_layout *layouts;
    size_t layout_count;
    wr_error refusal; /* Why it cannot be a destination, if it cannot. */
};

/* Whether a checked view may share a byte with the pages. */
bool wr_pages_meet(const weir_pages *pages, const weir_view *view);

#endif
