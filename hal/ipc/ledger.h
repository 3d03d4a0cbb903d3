/*
 * The ledger: one memfd in which a process lists its exports. An export's bytes only name an
 * entry, so whatever reaches a driver comes from the exporter itself. The importer claims the entry
 * with its process id, and clears it when it is done. A thread of the exporter's lets go of what
 * was exported once the entry is clear or that process has ended.
 */
#ifndef WEIR_IPC_LEDGER_H
#define WEIR_IPC_LEDGER_H

#include "hal/ipc/memfd.h"

#include <weir/backend.h>
#include <weir/ipc.h>

typedef enum wr_offer_kind {
    WR_OFFER_EVENT = 1,
    WR_OFFER_HOST_MEMORY,
    WR_OFFER_DEVICE_MEMORY
} wr_offer_kind;

typedef struct wr_offer {
    uint32_t kind;
    uint16_t read_only;
    uint16_t pinned;
    uint64_t offset; /* In the memfd or the allocation. */
    uint64_t size;
    wr_memfd_name memfd; /* Unless it is device memory, which has the rest. */
    uint64_t base;       /* Of the allocation, in the exporter. */
    weir_backend_handle handle;
    char card[64];
} wr_offer;

/* Lists an offer. `release` is called with `kept` once that is not needed, also if this fails. */
weir_status wr_ledger_offer(const wr_offer *offer, weir_release_fn release, void *kept,
                            weir_export *out_export);

/* An importer's hold on an entry. */
typedef struct wr_claim {
    wr_memfd *ledger;
    struct wr_ledger_entry *entry;
    uint64_t offered; /* The entry's state before. */
    bool is_own;      /* This process is the exporter. */
    wr_offer offer;
} wr_claim;

weir_status wr_ledger_claim(const weir_export *exported, wr_claim *out_claim);

/* Ends a claim. If `status` is a failure, the export can be imported again. Returns `status`. */
weir_status wr_claim_end(const wr_claim *claim, weir_status status);

#endif
