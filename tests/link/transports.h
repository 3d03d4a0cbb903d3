/* Links between a test's two processes. */
#ifndef WEIR_TESTS_LINK_TRANSPORTS_H
#define WEIR_TESTS_LINK_TRANSPORTS_H

#include "tests/ipc/peer.h"

#include <weir/link.h>

/* A pairing's variant. */
enum {
    BLOCKING, /* Over a socket. */
    STREAMED  /* Over NCCL or RCCL if the device has it, and else over a socket too. */
};

/* `staging_bytes` is 8192 at most. */
weir_link *new_link(const pairing *pair, size_t staging_bytes, uint64_t timeout_ns);

#endif
