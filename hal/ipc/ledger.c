#include "hal/ipc/ledger.h"

#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    ENTRIES = 1 << 17, /* Only the pages that are used take memory. */
    SWEEP_NS = 20000000,
    SERIAL_SHIFT = 32
};

#define MAGIC "weiripc1"
#define UNCLAIMED UINT32_MAX

typedef struct wr_ledger_entry {
    /* A serial number, and in the low half the importer's process id or UNCLAIMED. 0 is clear. */
    _Atomic uint64_t state;
    wr_offer offer;
} wr_ledger_entry;

/* What a weir_export holds. */
typedef struct export_fields {
    char magic[8];
    wr_memfd_name ledger;
    uint32_t index;
    uint32_t serial;
} export_fields;

/* What the exporter keeps for an entry. */
typedef struct kept_object {
    weir_release_fn release; /* NULL if the entry is free. */
    void *object;
} kept_object;

typedef struct own_ledger {
    wr_memfd *memfd;
    WR_ARRAY(kept_object) kept; /* By entry. */
    size_t first_free;          /* No entry before it is. */
    size_t listed;
    uint32_t serial;
    bool swept; /* The thread is running. */
} own_ledger;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static own_ledger own;

static void forget_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    own = (own_ledger){0};
}

static void prepare_for_fork(void)
{
    (void)pthread_atfork(NULL, NULL, forget_after_fork);
}

static void lock_ledger(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_fork);
    pthread_mutex_lock(&lock);
}

static wr_ledger_entry *entry_at(const wr_memfd *ledger, size_t index)
{
    return (wr_ledger_entry *)(void *)ledger->bytes + index;
}

/* `running` is a process that is known to be, which saves asking for each of its entries. */
static bool is_over(wr_ledger_entry *entry, uint32_t *running)
{
    uint64_t state = entry->state;
    const uint32_t importer = (uint32_t)state;
    if (state == 0 || importer == UNCLAIMED || importer == *running)
        return state == 0;
    if (wr_process_has_ended((int32_t)importer))
        return atomic_compare_exchange_strong(&entry->state, &state, 0);
    *running = importer;
    return false;
}

/* Needs the lock, and lets go of it meanwhile. */
static void sweep(void)
{
    uint32_t running = UNCLAIMED;
    for (size_t i = 0; i < own.kept.count; i++) {
        const kept_object kept = own.kept.items[i];
        if (!kept.release || !is_over(entry_at(own.memfd, i), &running))
            continue;
        own.kept.items[i].release = NULL;
        own.first_free = i < own.first_free ? i : own.first_free;
        own.listed--;
        pthread_mutex_unlock(&lock);
        kept.release(kept.object);
        lock_ledger();
    }
}

static void sweep_until_empty(void)
{
    for (bool more = true; more;) {
        nanosleep(&(struct timespec){0, SWEEP_NS}, NULL);
        lock_ledger();
        sweep();
        more = own.swept = own.listed > 0;
        pthread_mutex_unlock(&lock);
    }
}

/* Sets `first_free` to an entry that is. */
static weir_status make_room(void)
{
    static const wr_background sweeper = {"weir-exports", sweep_until_empty};
    if (!own.memfd)
        WR_TRY(wr_memfd_create(ENTRIES * sizeof(wr_ledger_entry), &own.memfd));
    if (!own.swept) {
        WR_TRY(wr_background_start(&sweeper));
        own.swept = true;
    }
    while (own.first_free < own.kept.count && own.kept.items[own.first_free].release)
        own.first_free++;
    if (own.first_free == ENTRIES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "this process has %d exports in use already", ENTRIES);
    return own.first_free < own.kept.count ? WEIR_OK : WR_APPEND(&own.kept, (kept_object){0});
}

static uint64_t offered_state(const export_fields *fields)
{
    return (uint64_t)fields->serial << SERIAL_SHIFT | UNCLAIMED;
}

weir_status wr_ledger_offer(const wr_offer *offer, weir_release_fn release, void *kept,
                            weir_export *out_export)
{
    lock_ledger();
    const weir_status status = make_room();
    if (status == WEIR_OK) {
        export_fields fields = {"", own.memfd->name, (uint32_t)own.first_free, ++own.serial};
        wr_ledger_entry *entry = entry_at(own.memfd, fields.index);
        own.kept.items[fields.index] = (kept_object){release, kept};
        own.listed++;
        entry->offer = *offer;
        entry->state = offered_state(&fields);
        memcpy(fields.magic, MAGIC, sizeof fields.magic);
        *out_export = (weir_export){0};
        memcpy(out_export, &fields, sizeof fields);
    }
    pthread_mutex_unlock(&lock);
    if (status != WEIR_OK)
        release(kept);
    return status;
}

static weir_status claim_entry(const export_fields *fields, wr_claim *claim)
{
    lock_ledger();
    claim->is_own = claim->ledger == own.memfd;
    pthread_mutex_unlock(&lock);
    if (claim->ledger->size != ENTRIES * sizeof(wr_ledger_entry))
        return wr_fail(WEIR_MALFORMED, "the export names memory that is no list of exports");
    /* An earlier import may have kept the ledger mapped. */
    if (!claim->is_own && wr_process_has_ended(fields->ledger.process))
        return wr_fail(WEIR_NOT_FOUND, "the exporter, process %d, has ended",
                       (int)fields->ledger.process);
    uint64_t state = claim->offered = offered_state(fields);
    claim->entry = entry_at(claim->ledger, fields->index);
    if (!atomic_compare_exchange_strong(&claim->entry->state, &state,
                                        state - UNCLAIMED + (uint32_t)getpid()))
        return wr_fail(WEIR_NOT_FOUND,
                       "the export has been imported or cancelled; each is good for one import");
    claim->offer = claim->entry->offer;
    claim->offer.card[sizeof claim->offer.card - 1] = '\0';
    return WEIR_OK;
}

weir_status wr_ledger_claim(const weir_export *exported, wr_claim *out_claim)
{
    export_fields fields;
    memcpy(&fields, exported, sizeof fields);
    if (memcmp(fields.magic, MAGIC, sizeof fields.magic) != 0 || fields.index >= ENTRIES)
        return wr_fail(WEIR_MALFORMED, "the bytes are not an export of this release of weir");
    WR_TRY(wr_memfd_open(&fields.ledger, &out_claim->ledger));
    const weir_status status = claim_entry(&fields, out_claim);
    if (status != WEIR_OK)
        wr_memfd_release(out_claim->ledger);
    return status;
}

weir_status wr_claim_end(const wr_claim *claim, weir_status status)
{
    claim->entry->state = status == WEIR_OK ? 0 : claim->offered;
    wr_memfd_release(claim->ledger);
    return status;
}

weir_status weir_export_cancel(const weir_export *exported)
{
    wr_claim claim;
    WR_REQUIRE(exported);
    WR_TRY(wr_ledger_claim(exported, &claim));
    return wr_claim_end(&claim, WEIR_OK);
}
