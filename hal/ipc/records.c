#include "hal/ipc/records.h"

#include "hal/base/error.h"
#include "hal/base/thread.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    ENTRIES = 1 << 16, /* Only the pages that are used take memory. */
    LIVENESS_NS = 20000000
};

/*
 * An entry's state only grows, and these are its values modulo CYCLE. Success moves it on to FREE
 * in the next cycle. A failed record keeps its entry, so that a waiter who finds the entry in a
 * later cycle, however late it looks, knows that its own record has succeeded.
 */
enum {
    FREE,
    PENDING,
    FAILING, /* The cause is being written. */
    FAILED,
    CYCLE
};

typedef struct record_entry {
    _Atomic uint64_t state;
    _Atomic int32_t process; /* With its descriptor of the memfd. */
    _Atomic int32_t descriptor;
    char cause[240];
} record_entry;

/* A record's id is its entry's state while it is pending, times ENTRIES, plus the entry's index. */
typedef struct record_table {
    _Atomic wr_record_id latest;
    _Atomic uint64_t first_free; /* A hint, which keeps the entries in use to the first pages. */
    record_entry entries[ENTRIES];
} record_table;

static record_table *table_of(const wr_memfd *memfd)
{
    return (record_table *)(void *)memfd->bytes;
}

static record_entry *entry_of(const wr_memfd *memfd, wr_record_id id)
{
    return &table_of(memfd)->entries[id % ENTRIES];
}

static uint64_t state_of(wr_record_id id, unsigned phase)
{
    return id / ENTRIES - PENDING + phase;
}

weir_status wr_records_create(wr_memfd **out_memfd)
{
    return wr_memfd_create(sizeof(record_table), out_memfd);
}

weir_status wr_records_open(const wr_memfd_name *name, wr_memfd **out_memfd)
{
    WR_TRY(wr_memfd_open(name, out_memfd));
    if ((*out_memfd)->size == sizeof(record_table))
        return WEIR_OK;
    wr_memfd_release(*out_memfd);
    return wr_fail(WEIR_MALFORMED, "the export's memory is not an event's");
}

/* Nobody can wait for a record before it is the latest, and by then it names its process. */
weir_status wr_records_add(const wr_memfd *memfd, wr_record_id *out_id)
{
    record_table *table = table_of(memfd);
    const uint64_t first = table->first_free;
    for (uint64_t i = 0; i < ENTRIES; i++) {
        const uint64_t index = (first + i) % ENTRIES;
        record_entry *entry = &table->entries[index];
        uint64_t state = entry->state;
        if (state % CYCLE != FREE ||
            !atomic_compare_exchange_strong(&entry->state, &state, state + PENDING))
            continue;
        table->first_free = index + 1;
        entry->process = memfd->name.process;
        entry->descriptor = memfd->name.descriptor;
        table->latest = *out_id = (state + PENDING) * ENTRIES + index;
        return WEIR_OK;
    }
    return wr_fail(WEIR_LIMIT_EXCEEDED,
                   "the shared event has %d records that are pending or have failed", ENTRIES);
}

wr_record_id wr_records_latest(const wr_memfd *memfd)
{
    return table_of(memfd)->latest;
}

void wr_records_end(const wr_memfd *memfd, wr_record_id id, const char *cause)
{
    record_table *table = table_of(memfd);
    record_entry *entry = entry_of(memfd, id);
    uint64_t pending = state_of(id, PENDING);
    if (!atomic_compare_exchange_strong(&entry->state, &pending,
                                        state_of(id, cause ? FAILING : CYCLE)))
        return;
    if (cause) {
        (void)snprintf(entry->cause, sizeof entry->cause, "%s", cause);
        entry->state = state_of(id, FAILED);
    } else if (id % ENTRIES < table->first_free) {
        table->first_free = id % ENTRIES;
    }
}

static weir_status outcome_of(const record_entry *entry, wr_record_id id)
{
    const uint64_t state = entry->state;
    if (state != state_of(id, FAILED))
        return state < state_of(id, FAILED) ? WEIR_NOT_READY : WEIR_OK;
    return wr_fail(WEIR_IO_ERROR, "the work before the event failed in its own process: %.*s",
                   (int)sizeof entry->cause, entry->cause);
}

/* The state is read last, so if the record is still pending, the process was its own. */
static weir_status check_recorder(const wr_memfd *memfd, wr_record_id id)
{
    const record_entry *entry = entry_of(memfd, id);
    const wr_memfd_name recorder = {memfd->name.token, entry->process, entry->descriptor};
    if (!wr_memfd_is_gone(&recorder) || outcome_of(entry, id) != WEIR_NOT_READY)
        return WEIR_OK;
    return wr_fail(WEIR_IO_ERROR, "process %" PRId32 " ended before the event that it recorded",
                   recorder.process);
}

weir_status wr_records_await(const wr_memfd *memfd, wr_record_id id, uint64_t deadline)
{
    const uint64_t start = wr_now();
    uint64_t next_check = start;
    weir_status status;
    while ((status = outcome_of(entry_of(memfd, id), id)) == WEIR_NOT_READY) {
        if (wr_now() >= next_check) {
            WR_TRY(check_recorder(memfd, id));
            next_check = wr_deadline(LIVENESS_NS);
        }
        if (!wr_pause(start, deadline))
            return wr_fail(WEIR_NOT_READY, "the event is still pending");
    }
    return status;
}
