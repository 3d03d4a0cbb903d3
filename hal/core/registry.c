#include "config.h"

#include "hal/core/registry.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/device.h"
#include "hal/core/process.h"

#include <string.h>

#ifdef WEIR_WITH_CUDA
#define CUDA_BACKEND (&wr_cuda_backend)
#else
#define CUDA_BACKEND (&(const weir_backend){.name = "cuda"})
#endif
#ifdef WEIR_WITH_HIP
#define HIP_BACKEND (&wr_hip_backend)
#else
#define HIP_BACKEND (&(const weir_backend){.name = "hip"})
#endif

/* The list only grows, so it is read without a lock. */
typedef struct entry {
    const weir_backend *backend;
    struct entry *_Atomic next;
    atomic_uint started; /* 1 + the wr_generation in which its driver found devices. */
} entry;

typedef struct registered {
    entry entry;
    weir_backend table;
} registered;

static entry host_entry = {.backend = &wr_host_backend};
static entry hip_entry = {.backend = HIP_BACKEND, .next = &host_entry};
static entry first_entry = {.backend = CUDA_BACKEND, .next = &hip_entry};

size_t weir_backend_count(void)
{
    size_t count = 0;
    for (const entry *at = &first_entry; at; at = at->next)
        count++;
    return count;
}

const weir_backend *wr_backend_at(size_t index)
{
    const entry *at = &first_entry;
    for (; at && index > 0; index--)
        at = at->next;
    return at ? at->backend : NULL;
}

const char *weir_backend_name(size_t index)
{
    const weir_backend *backend = wr_backend_at(index);
    return backend ? backend->name : NULL;
}

static weir_status count_devices(entry *found, int *out_count)
{
    const weir_backend *backend = found->backend;
    if (!backend->count_devices)
        return wr_fail(WEIR_UNAVAILABLE, "the %s backend was not built into this library",
                       backend->name);
    WR_TRY(wr_process_prepare());
    const unsigned started = found->started;
    if (started != 0 && started != wr_generation + 1 && !(backend->flags & WEIR_BACKEND_DRIVERLESS))
        return wr_fail(WEIR_UNAVAILABLE,
                       "the %s driver was initialised before fork(), and cannot be used in the "
                       "child; fork first, or start a new program",
                       backend->name);
    int count = 0;
    WR_TRY(backend->count_devices(&count));
    if (count <= 0)
        return wr_fail(WEIR_UNAVAILABLE, "the %s backend found no device", backend->name);
    if (atomic_exchange(&found->started, wr_generation + 1) == 0)
        wr_process_guard_exit();
    *out_count = count;
    return WEIR_OK;
}

weir_status wr_backend_start(const char *name, const weir_backend **out_backend, int *out_count)
{
    entry *found = &first_entry;
    while (found && strcmp(found->backend->name, name) != 0)
        found = found->next;
    if (!found)
        return wr_fail(WEIR_NOT_FOUND, "there is no backend \"%s\"; try host, cuda or hip", name);
    *out_backend = found->backend;
    return count_devices(found, out_count);
}

weir_status weir_backend_count_devices(const char *backend, int *out_count)
{
    WR_REQUIRE(backend);
    WR_REQUIRE(out_count);
    const weir_backend *unused;
    return wr_backend_start(backend, &unused, out_count);
}

static weir_status check_slots(const weir_backend *table)
{
/* clang-format off */
#define REQUIRED(slot) {#slot, table->slot != NULL}
#define NEEDED_BY(other, slot) {#slot ", which " #other " needs", table->slot || !table->other}
    /* clang-format on */
    const struct {
        const char *name;
        bool present;
    } slots[] = {
        REQUIRED(count_devices),
        REQUIRED(device_open),
        REQUIRED(device_close),
        REQUIRED(device_query),
        REQUIRED(memory_allocate),
        REQUIRED(memory_free),
        REQUIRED(stream_create),
        REQUIRED(stream_destroy),
        REQUIRED(stream_synchronize),
        REQUIRED(stream_wait_event),
        REQUIRED(event_create),
        REQUIRED(event_destroy),
        REQUIRED(event_record),
        REQUIRED(event_query),
        REQUIRED(event_synchronize),
        REQUIRED(copy),
        REQUIRED(fill),
        REQUIRED(callback),
        NEEDED_BY(enter, leave),
        NEEDED_BY(leave, enter),
        NEEDED_BY(memory_register, memory_unregister),
        NEEDED_BY(module_load, module_unload),
        NEEDED_BY(module_load, module_find),
        NEEDED_BY(module_load, launch),
        NEEDED_BY(capture_query, capture_attach),
    };
#undef REQUIRED
#undef NEEDED_BY
    for (size_t i = 0; i < WR_COUNT(slots); i++)
        if (!slots[i].present)
            return wr_fail(WEIR_INVALID_ARGUMENT, "the backend %s lacks the slot %s", table->name,
                           slots[i].name);
    return WEIR_OK;
}

static weir_status check_table(const weir_backend *table)
{
    const char *name = table->name ? table->name : "";
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (length == 0 || length >= WR_BACKEND_NAME_CAPACITY || name[length] != '\0')
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "a backend's name is 1 to %d lower-case letters, digits and underscores, "
                       "not \"%s\"",
                       WR_BACKEND_NAME_CAPACITY - 1, name);
    WR_TRY(wr_check_flags(table->flags, WEIR_BACKEND_FRESH_EVENTS | WEIR_BACKEND_DRIVERLESS,
                          "backend->flags"));
    return check_slots(table);
}

static weir_status append(entry *added)
{
    for (entry *at = &first_entry; strcmp(at->backend->name, added->backend->name) != 0;) {
        entry *next = NULL;
        if (atomic_compare_exchange_strong(&at->next, &next, added))
            return WEIR_OK;
        at = next;
    }
    return wr_fail(WEIR_FAILED_PRECONDITION, "there is already a backend %s", added->backend->name);
}

weir_status weir_backend_register(const weir_backend *backend)
{
    WR_REQUIRE(backend);
    weir_backend table;
    WR_TRY(WR_READ_STRUCT(&table, backend));
    WR_TRY(check_table(&table));
    registered *added = wr_allocate(1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    added->table = table;
    added->entry.backend = &added->table;
    const weir_status status = append(&added->entry);
    if (status != WEIR_OK)
        free(added);
    return status;
}
