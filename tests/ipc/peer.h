/* Tests that take two processes. The program starts itself again, and both run the same function.
 */
#ifndef WEIR_TESTS_IPC_PEER_H
#define WEIR_TESTS_IPC_PEER_H

#include "tests/support/devices.h"

#include <sys/types.h>
#include <weir/ipc.h>

typedef struct pairing {
    weir_device *device;
    int rank; /* 0 in the process that reports, and 1 in its peer. */
    int socket;
    pid_t peer; /* For rank 0, until it has been waited for. */
    int variant;
} pairing;

typedef void (*paired_fn)(pairing *pair);

/* Call it first. */
void prepare_pairs(int argc, char **argv);

/* Has the tests run on one more device, which the caller keeps open. */
void add_paired_device(weir_device *device);

/* Runs a test on every device. The peer must pass too, unless it is meant to be killed. */
#define RUN_PAIRED(test) run_paired(#test, test, 0)
void run_paired(const char *name, paired_fn test, int variant);

/* Bytes between the two. Each waits a minute at most. */
void tell_peer(const pairing *pair, const void *bytes, size_t size);
void hear_peer(const pairing *pair, void *bytes, size_t size);

/* Returns once both have called it. */
void meet_peer(const pairing *pair);

/* One exports an event, and gets it back. The other imports it. */
weir_event *give_event(const pairing *pair, weir_event *event);
weir_event *take_event(const pairing *pair);

/* Rank 0 calls the first, which returns once the peer has died in the second. It stays a zombie. */
void kill_peer(pairing *pair);
_Noreturn void await_kill(const pairing *pair);

#endif
