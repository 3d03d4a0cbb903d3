/*
 * A payload as the bytes that travel: its elements in their canonical order, with each change of
 * type at an aligned offset. A message is a range of those bytes, so the two ends cut alike without
 * knowing each other's layout. The copy engine moves the elements of a range to or from staging.
 */
#ifndef WEIR_LINK_PAYLOAD_H
#define WEIR_LINK_PAYLOAD_H

#include "hal/base/memory.h"

#include <weir/link.h>

/* The axes of a part's array. A plain view is one page, and has its own axes from the second on. */
enum {
    WR_PAGE_AXIS = 0,
    WR_SLOT_AXIS = 1
};

/* A view that has elements. */
typedef struct wr_payload_part {
    weir_view array; /* Its elements are single numbers. */
    weir_type type;
    weir_type sent_type;
    size_t offset; /* Among the bytes that travel. */
    size_t size;
} wr_payload_part;

typedef struct wr_payload {
    weir_payload asked;
    bool receiving;
    bool may_skip;      /* The table may have negative entries. */
    size_t entry_slots; /* Slots that an entry of the table stands for. */
    WR_ARRAY(wr_payload_part) parts;
    size_t size;

    /* For the header. */
    uint64_t elements;
    uint64_t digest;
    weir_type type;
} wr_payload;

/* Checks all of a caller's payload, which it borrows. Free it also after a failure. */
weir_status wr_payload_read(const weir_payload *asked, bool receiving, wr_payload *out_payload);
void wr_payload_free(wr_payload *payload);

/* What a part's copy to or from staging converts. */
weir_conversion wr_payload_conversion(const wr_payload *payload, const wr_payload_part *part);

/* The first part that ends after `offset`. */
const wr_payload_part *wr_payload_find(const wr_payload *payload, size_t offset);

/* The bytes of one message. */
typedef struct wr_message {
    weir_buffer *buffer;
    size_t offset;
    size_t size;
} wr_message;

/* Finds a range in the caller's own memory. Its buffer is NULL unless it is there as it travels. */
wr_message wr_payload_in_place(const wr_payload *payload, size_t offset, size_t size);

/* Enqueues packing a range into the start of `staging`, or unpacking it from there. Unless `gate`
 * is NULL, it is a table of one entry that the stream reads: 0 unpacks, and -1 writes nothing. */
weir_status wr_payload_copy(const wr_payload *payload, weir_stream *stream, size_t offset,
                            size_t size, weir_buffer *staging, const weir_page_table *gate);

#endif
