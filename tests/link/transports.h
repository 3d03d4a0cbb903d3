/* Links between a test's two processes. */
#ifndef WEIR_TESTS_LINK_TRANSPORTS_H
#define WEIR_TESTS_LINK_TRANSPORTS_H

#include "tests/ipc/peer.h"

#include <weir/link.h>

/* A pairing's variant. */
enum {
    BLOCKING, /* Over the pair's socket. */
    STREAMED  /* On the host over that socket too, and on a GPU over NCCL or RCCL. */
};

/* Skips the test if the device has no such transport. 0 is the default for either number. */
weir_link *new_link(const pairing *pair, size_t staging_bytes, uint64_t timeout_ns);

#endif
