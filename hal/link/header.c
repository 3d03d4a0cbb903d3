#include "hal/link/header.h"

#include "hal/base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    VERSION = 1
};

wr_header wr_header_create(wr_role role, uint64_t sequence, uint64_t message_size)
{
    return (wr_header){"weirlnk", VERSION, role, sequence, message_size};
}

void wr_header_set_cause(wr_header *header, const char *cause)
{
    (void)snprintf(header->cause, sizeof header->cause, "%.*s", (int)sizeof header->cause - 1,
                   *cause ? cause : "it gave no cause");
}

wr_header wr_header_end(const wr_header *header, const char *cause)
{
    wr_header trailer = *header;
    trailer.ended = 1;
    if (cause)
        wr_header_set_cause(&trailer, cause);
    return trailer;
}

static weir_status check_framing(const wr_header *ours, const wr_header *theirs)
{
    if (memcmp(ours->magic, theirs->magic, sizeof ours->magic) != 0)
        return wr_fail(WEIR_MALFORMED, "the peer's message is not from a weir link");
    if (theirs->version != ours->version)
        return wr_fail(WEIR_MALFORMED,
                       "the peer has version %" PRIu32 " of the protocol, and this end %" PRIu32,
                       theirs->version, ours->version);
    const bool in_step = ours->role == WR_GREETING
                             ? theirs->role == WR_GREETING &&
                                   theirs->message_size >= WR_MESSAGE_ALIGNMENT &&
                                   theirs->message_size % WR_MESSAGE_ALIGNMENT == 0
                             : (theirs->role == WR_SENDING || theirs->role == WR_RECEIVING) &&
                                   theirs->message_size == ours->message_size;
    if (!in_step || theirs->sequence != ours->sequence || theirs->ended != ours->ended)
        return wr_fail(WEIR_MALFORMED,
                       "the peer is out of step: its message does not belong to transfer %" PRIu64,
                       ours->sequence);
    return WEIR_OK;
}

static const char *type_name(const wr_header *header)
{
    const char *name = header->type <= UINT8_MAX ? weir_type_name((weir_type)header->type) : NULL;
    return name ? name : "several types";
}

static weir_status check_agreement(const wr_header *ours, const wr_header *theirs)
{
    const bool sending = ours->role == WR_SENDING;
    const wr_header *sender = sending ? ours : theirs;
    const wr_header *receiver = sending ? theirs : ours;
    if (ours->role != WR_GREETING && theirs->role == ours->role)
        return wr_fail(WEIR_INVALID_ARGUMENT, "both ends of the link %s",
                       sending ? "send" : "receive");
    if (theirs->elements == ours->elements && theirs->digest == ours->digest)
        return WEIR_OK;
    return wr_fail(WEIR_INVALID_ARGUMENT,
                   "the sender has %" PRIu64 " elements of %s, and the receiver %" PRIu64
                   " of %s%s",
                   sender->elements, type_name(sender), receiver->elements, type_name(receiver),
                   theirs->elements == ours->elements && theirs->type == ours->type
                       ? ", which differ in their order or their shares"
                       : "");
}

/* The text need not end, and goes to logs and terminals. */
static weir_status raise_cause(const wr_header *theirs)
{
    char text[sizeof theirs->cause + 1] = "";
    for (size_t i = 0; i < sizeof theirs->cause && theirs->cause[i] != '\0'; i++)
        text[i] =
            (char)(theirs->cause[i] >= ' ' && theirs->cause[i] <= '~' ? theirs->cause[i] : '?');
    return *text ? wr_fail(WEIR_IO_ERROR, "the peer failed: %s", text) : WEIR_OK;
}

weir_status wr_header_judge(const wr_header *ours, const wr_header *theirs)
{
    WR_TRY(check_framing(ours, theirs));
    if (ours->ended)
        return check_agreement(ours, theirs) == WEIR_OK ? raise_cause(theirs) : WEIR_MALFORMED;
    if (*ours->cause)
        return wr_fail(WEIR_IO_ERROR, "this end skipped a transfer: %s", ours->cause);
    WR_TRY(raise_cause(theirs));
    return check_agreement(ours, theirs);
}
