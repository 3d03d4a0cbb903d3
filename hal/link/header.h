/*
 * All that a link parses from its peer. A transfer is three steps: the ends exchange headers, the
 * sender sends the elements in messages of a fixed size, and the ends exchange trailers. A trailer
 * is the header again, with the outcome at its end. A header that has a cause already ends the
 * transfer. A link begins with a greeting, which is a
 * transfer of nothing. Numbers are in the byte order of the machine, which the magic number shows.
 */
#ifndef WEIR_LINK_HEADER_H
#define WEIR_LINK_HEADER_H

#include <weir/view.h>

enum {
    WR_HEADER_SIZE = 512,
    WR_MESSAGE_ALIGNMENT = 256 /* The size of every message but the last is a multiple of it. */
};

typedef enum wr_role {
    WR_GREETING = 1,
    WR_SENDING = 2,
    WR_RECEIVING = 3
} wr_role;

typedef struct wr_header {
    char magic[8];
    uint32_t version;
    uint32_t role;
    uint64_t sequence;     /* The greeting is 0. */
    uint64_t message_size; /* In a greeting, the most that this end can take. */
    uint64_t elements;
    uint64_t digest; /* Of the types of the elements, in order. */
    uint32_t type;   /* Of all elements, or WEIR_TYPE_INVALID if they differ. */
    uint32_t ended;  /* 1 in a trailer. */
    char cause[456]; /* Why this end has failed or skips the transfer, or empty. */
} wr_header;

_Static_assert(sizeof(wr_header) == WR_HEADER_SIZE, "a header has no padding");

wr_header wr_header_create(wr_role role, uint64_t sequence, uint64_t message_size);

/* Says why this end cannot do its part. */
void wr_header_set_cause(wr_header *header, const char *cause);

/* The trailer for a header. `cause` is NULL if this end has done its part. */
wr_header wr_header_end(const wr_header *header, const char *cause);

/*
 * Judges the peer's header or trailer by our own. WEIR_MALFORMED means that the ends are out of
 * step for good. After WEIR_INVALID_ARGUMENT, a mismatch, and WEIR_IO_ERROR, an end's failure,
 * both ends know that the transfer is over.
 */
weir_status wr_header_judge(const wr_header *ours, const wr_header *theirs);

#endif
