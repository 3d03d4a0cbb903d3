/* The streams and events are the minimal backend's, and all work is a callback in them. */
#include "tests/copy/discrete.h"

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/execute.h"
#include "hal/base/cpu/item.h"
#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"
#include "tests/support/devices.h"
#include "tests/support/minimal.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PROMISED(condition) ((condition) ? (void)0 : broken(#condition))

typedef struct allocation {
    void *owner; /* NULL for pinned memory. */
    weir_backend_memory memory;
    size_t size;
} allocation;

typedef struct step {
    void (*function)(void *);
    void *argument;
    bool owned; /* The argument is to be freed. */
    void *device;
} step;

static struct {
    pthread_mutex_t mutex;
    WR_ARRAY(allocation) allocations;
    void *peering; /* The device that reaches the other. */
    void *second;  /* "discrete:1". */
    size_t allocated[WEIR_MEMORY_PINNED + 1];
    bool no_batches;
    bool full;
    bool managed;
    weir_descriptor last;
    _Atomic uint64_t capture;
    WR_ARRAY(step) graph;
    WR_ARRAY(step) releases;
} state = {PTHREAD_MUTEX_INITIALIZER};

_Noreturn static void broken(const char *promise)
{
    fprintf(stderr, "discrete: it was promised that %s\n", promise);
    abort();
}

/* Whether the bytes are a device's or, by their host address or their device address, pinned. */
static bool lies_in(void *device, uint64_t address, size_t size, bool by_host_address)
{
    bool found = false;
    pthread_mutex_lock(&state.mutex);
    for (size_t i = state.allocations.count; !found && i-- > 0;) {
        const allocation *next = &state.allocations.items[i];
        const void *base =
            by_host_address ? next->memory.host_address : next->memory.device_address;
        found = base && (!next->owner || next->owner == device || device == state.peering) &&
                wr_range_fits(address - (uintptr_t)base, size, next->size);
    }
    pthread_mutex_unlock(&state.mutex);
    return found;
}

/* Pinned memory is mapped twice, so that its two addresses differ. */
static weir_status allocate(void *device, weir_memory memory, size_t size, weir_backend_memory *out)
{
    pthread_mutex_lock(&state.mutex);
    const weir_status status = WR_RESERVE(&state.allocations, 2);
    pthread_mutex_unlock(&state.mutex);
    WR_TRY(status);
    if (memory == WEIR_MEMORY_DEVICE && state.full)
        return wr_fail(WEIR_OUT_OF_MEMORY, "the device is full");
    allocation added = {memory == WEIR_MEMORY_DEVICE ? device : NULL, .size = size};
    if (added.owner) {
        PROMISED(posix_memalign(&added.memory.device_address, 256, size) == 0);
    } else {
        const int file = memfd_create("pinned", 0);
        PROMISED(file >= 0 && ftruncate(file, (off_t)size) == 0);
        added.memory.host_address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        added.memory.device_address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
    }
    pthread_mutex_lock(&state.mutex);
    PROMISED(WR_APPEND(&state.allocations, added) == WEIR_OK);
    state.allocated[memory] += size;
    pthread_mutex_unlock(&state.mutex);
    *out = added.memory;
    return WEIR_OK;
}

static void release(void *device, weir_memory memory, weir_backend_memory freed)
{
    (void)device;
    pthread_mutex_lock(&state.mutex);
    allocation *found = state.allocations.items;
    while (found->memory.device_address != freed.device_address)
        found++;
    if (memory == WEIR_MEMORY_DEVICE) {
        free(freed.device_address);
    } else {
        munmap(freed.host_address, found->size);
        munmap(freed.device_address, found->size);
    }
    *found = state.allocations.items[--state.allocations.count];
    pthread_mutex_unlock(&state.mutex);
}

/* The device of the step that the thread is running. */
static _Thread_local void *running_device;

static void run_step(const step *work)
{
    running_device = work->device;
    work->function(work->argument);
}

static void run_once(void *argument)
{
    step *work = argument;
    run_step(work);
    if (work->owned)
        free(work->argument);
    free(work);
}

static weir_status enqueue(void *device, void *stream, step work)
{
    work.device = device;
    if (work.owned && !work.argument)
        return WEIR_OUT_OF_MEMORY;
    if (state.capture != 0)
        return WR_APPEND(&state.graph, work);
    step *kept = wr_duplicate(&work, 1, sizeof work);
    const weir_status status =
        kept ? minimal_backend.callback(device, stream, run_once, kept) : WEIR_OUT_OF_MEMORY;
    if (status != WEIR_OK) {
        free(work.owned ? work.argument : NULL);
        free(kept);
    }
    return status;
}

static weir_status callback(void *device, void *stream, void (*function)(void *), void *argument)
{
    return enqueue(device, stream, (step){function, argument});
}

static void run_copy(void *argument)
{
    const weir_descriptor_piece *piece = argument;
    memcpy(wr_pointer(piece->dst), wr_pointer(piece->src), piece->size);
}

static weir_status copy_peer(void *device, void *stream, void *dst_device, void *dst,
                             void *src_device, const void *src, size_t size)
{
    const weir_descriptor_piece piece = {(uintptr_t)dst, (uintptr_t)src, size};
    PROMISED(lies_in(dst_device, piece.dst, size, !dst_device));
    PROMISED(lies_in(src_device, piece.src, size, !src_device));
    return enqueue(device, stream, (step){run_copy, wr_duplicate(&piece, 1, sizeof piece), true});
}

/* The host's side may be any memory, since the tests' own reads and writes come this way. */
static weir_status copy(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size)
{
    const weir_descriptor_piece piece = {(uintptr_t)dst, (uintptr_t)src, size};
    PROMISED(lies_in(device, piece.dst, size, false) == (direction != WEIR_DEVICE_TO_HOST));
    PROMISED(lies_in(device, piece.src, size, false) == (direction != WEIR_HOST_TO_DEVICE));
    return enqueue(device, stream, (step){run_copy, wr_duplicate(&piece, 1, sizeof piece), true});
}

/* Backwards, since a batch promises no order. */
static weir_status copy_batch(void *device, void *stream, weir_direction direction,
                              void *const *dsts, const void *const *srcs, const size_t *sizes,
                              size_t count)
{
    weir_status status = WEIR_OK;
    PROMISED(state.capture == 0 && !state.no_batches);
    while (status == WEIR_OK && count-- > 0)
        status = copy(device, stream, direction, dsts[count], srcs[count], sizes[count]);
    return status;
}

static void check_block(void *device, const weir_descriptor_move *move, uint64_t address,
                        int64_t run, bool dst)
{
    const bool converts = move->kind == WEIR_DESCRIPTOR_CONVERT;
    uint64_t size = (uint64_t)(converts ? wr_extent_on(move, dst) : run);
    PROMISED(address % move->alignment == 0 && (converts || size % move->alignment == 0));
    for (uint32_t axis = 0; axis < move->rank; axis++) {
        const int64_t stride = dst ? move->axes[axis].dst_stride : move->axes[axis].src_stride;
        const int64_t reach = stride * (move->axes[axis].count - 1);
        PROMISED(converts || stride % move->alignment == 0);
        address += (uint64_t)WR_MIN(reach, 0);
        size += wr_magnitude(reach);
    }
    PROMISED(lies_in(device, address, size, false));
}

static void check_items(void *device, const weir_descriptor *descriptor,
                        const weir_descriptor_move *move)
{
    for (int64_t i = 0; i < move->count * move->view_count; i++) {
        wr_item item;
        const int64_t view = i / move->count;
        const wr_item_state found = wr_item_locate(move, i % move->count, &item);
        PROMISED(found != WR_ITEM_TOO_LARGE || lies_in(device, descriptor->fault_word, 4, false));
        if (found != WR_ITEM_MOVES)
            continue;
        PROMISED(move->placement != WEIR_PLACE_PIECES || item.extent <= move->max_piece);
        check_block(device, move, item.dst + wr_view_base(&move->dst, view), item.extent, true);
        if (wr_has_source(move))
            check_block(device, move, item.src + wr_view_base(&move->src, view), item.extent,
                        false);
    }
}

static void check_form(void *device, const weir_descriptor_move *move)
{
    PROMISED(move->max_piece <= WEIR_DESCRIPTOR_MAX_PIECE);
    const weir_descriptor_list lists[] = {
        move->dst.table,    move->src.table,       move->dst.pages.views, move->src.pages.views,
        move->program.code, move->program.scalars, move->program.tables};
    size_t inline_size = 0;
    for (size_t i = 0; i < WR_COUNT(lists); i++) {
        inline_size += (lists[i].inline_size + 7) / 8 * 8;
        PROMISED(!lists[i].address || lists[i].inline_size ||
                 lies_in(device, (uintptr_t)lists[i].address, 1, false));
    }
    PROMISED(inline_size <= (move->kind == WEIR_DESCRIPTOR_CONVERT
                                 ? WEIR_DESCRIPTOR_MAX_CONVERT_INLINE
                                 : WEIR_DESCRIPTOR_MAX_INLINE));
    const uint64_t scale = move->kind == WEIR_DESCRIPTOR_CONVERT ? move->conversion.scale : 0;
    PROMISED(scale == 0 || (scale % sizeof(float) == 0 && lies_in(device, scale, 1, false)));
    PROMISED(move->count > 0 && move->view_count > 0 && move->extent > 0);
    PROMISED(move->count == 1 || move->placement != WEIR_PLACE_ONCE);
    PROMISED(wr_has_source(move) || move->extent % move->pattern_size == 0);
    for (uint32_t axis = 0; axis < move->rank; axis++)
        PROMISED(move->axes[axis].count > 1 &&
                 move->axes[axis].dst_stride >=
                     (axis ? move->axes[axis - 1].dst_stride : wr_extent_on(move, true)));
    if (move->order != WEIR_ORDER_LAST_WINS)
        return;
    PROMISED(move->placement == WEIR_PLACE_PROGRAM || move->placement == WEIR_PLACE_PAGES);
    PROMISED(
        move->count <= WEIR_DESCRIPTOR_FEW_ITEMS ||
        lies_in(device, move->scratch, (size_t)move->count * WEIR_DESCRIPTOR_ITEM_SCRATCH, false));
}

static void run_launch(void *argument)
{
    const weir_descriptor *descriptor = argument;
    for (uint32_t i = 0; i < descriptor->move_count; i++) {
        check_form(running_device, &descriptor->moves[i]);
        check_items(running_device, descriptor, &descriptor->moves[i]);
    }
    wr_cpu_execute(descriptor);
}

static weir_status copy_descriptor(void *device, void *stream, const weir_descriptor *descriptor)
{
    weir_descriptor *clone;
    WR_TRY(wr_descriptor_clone(descriptor, &clone));
    pthread_mutex_lock(&state.mutex);
    state.last = *descriptor;
    pthread_mutex_unlock(&state.mutex);
    return enqueue(device, stream, (step){run_launch, clone, true});
}

static weir_status fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width)
{
    weir_descriptor_move move = {WEIR_DESCRIPTOR_FILL,
                                 .alignment = width,
                                 .count = 1,
                                 .view_count = 1,
                                 .extent = (int64_t)size,
                                 .pattern_size = width,
                                 .dst.address = (uintptr_t)dst};
    memcpy(move.pattern, &value, width);
    return copy_descriptor(
        device, stream,
        &(weir_descriptor){WEIR_DESCRIPTOR_VERSION, .move_count = 1, .moves = &move});
}

static weir_status query(void *device, weir_device_key key, int64_t *out_value)
{
    if (key != WEIR_DEVICE_HAS_COPY_KERNELS && key != WEIR_DEVICE_HAS_BATCHED_COPIES &&
        key != WEIR_DEVICE_HAS_CAPTURE)
        return minimal_backend.device_query(device, key, out_value);
    *out_value = 1;
    return WEIR_OK;
}

static int ordinal_of(void *device)
{
    return device == state.second;
}

static weir_status open_numbered(int ordinal, void **out_device)
{
    WR_TRY(minimal_backend.device_open(ordinal, out_device));
    if (ordinal == 1 || state.second == *out_device)
        state.second = ordinal == 1 ? *out_device : NULL;
    return WEIR_OK;
}

static weir_status query_memory(void *device, const void *address, weir_pointer_info *out_info)
{
    (void)device;
    *out_info = (weir_pointer_info){sizeof *out_info, WEIR_MEMORY_PAGEABLE, -1, (void *)address};
    pthread_mutex_lock(&state.mutex);
    for (size_t i = 0; i < state.allocations.count; i++) {
        const allocation *next = &state.allocations.items[i];
        const void *base = next->owner ? next->memory.device_address : next->memory.host_address;
        const size_t offset = (uintptr_t)address - (uintptr_t)base;
        if (offset < next->size) {
            out_info->memory = next->owner ? WEIR_MEMORY_MANAGED : WEIR_MEMORY_PINNED;
            out_info->device_address = (char *)next->memory.device_address + offset;
            if (next->owner && !state.managed)
                *out_info = (weir_pointer_info){sizeof *out_info, WEIR_MEMORY_DEVICE,
                                                ordinal_of(next->owner), NULL, (void *)address};
        }
    }
    pthread_mutex_unlock(&state.mutex);
    return WEIR_OK;
}

static weir_status enable_peer(void *device, void *peer)
{
    (void)peer;
    pthread_mutex_lock(&state.mutex);
    state.peering = device;
    pthread_mutex_unlock(&state.mutex);
    return WEIR_OK;
}

static weir_status capture_query(void *device, void *stream, uint64_t *out_capture)
{
    (void)device;
    (void)stream;
    *out_capture = state.capture;
    return WEIR_OK;
}

static weir_status capture_attach(void *device, void *stream, weir_release_fn function, void *user)
{
    (void)device;
    (void)stream;
    return WR_APPEND(&state.releases, (step){function, user});
}

static weir_status create_stream(void *device, int32_t priority, void **out_stream)
{
    if (state.full)
        return wr_fail(WEIR_OUT_OF_MEMORY, "the device is full");
    return minimal_backend.stream_create(device, priority, out_stream);
}

static bool stream_batches(void *device, void *stream)
{
    (void)device;
    (void)stream;
    return !state.no_batches;
}

static const weir_backend_thresholds *thresholds(void *device)
{
    static const weir_backend_thresholds low = {DISCRETE_BATCH_EXTENT, DISCRETE_CALL_EXTENT,
                                                DISCRETE_CALL_EXTENT,  DISCRETE_SHORT_EXTENT,
                                                DISCRETE_PACKED_COPY,  DISCRETE_HOST_COPY};
    (void)device;
    return &low;
}

weir_device *open_discrete(const char *name)
{
    static bool registered;
    weir_backend backend = minimal_backend;
    backend.name = "discrete";
    backend.device_open = open_numbered;
    backend.device_query = query;
    backend.memory_allocate = allocate;
    backend.memory_free = release;
    backend.memory_query = query_memory;
    backend.copy = copy;
    backend.fill = fill;
    backend.callback = callback;
    backend.device_enable_peer = enable_peer;
    backend.copy_peer = copy_peer;
    backend.stream_create = create_stream;
    backend.copy_thresholds = thresholds;
    backend.stream_batches = stream_batches;
    backend.copy_batch = copy_batch;
    backend.copy_descriptor = copy_descriptor;
    backend.capture_query = capture_query;
    backend.capture_attach = capture_attach;
    if (!registered)
        CHECK_OK(weir_backend_register(&backend));
    registered = true;
    return open_device(name);
}

weir_descriptor discrete_last_descriptor(void)
{
    pthread_mutex_lock(&state.mutex);
    const weir_descriptor last = state.last;
    pthread_mutex_unlock(&state.mutex);
    return last;
}

size_t discrete_allocated(weir_memory memory)
{
    pthread_mutex_lock(&state.mutex);
    const size_t size = state.allocated[memory];
    pthread_mutex_unlock(&state.mutex);
    return size;
}

void discrete_set_full(bool full)
{
    state.full = full;
}

void discrete_set_managed(bool managed)
{
    state.managed = managed;
}

void discrete_set_batches(bool batches)
{
    state.no_batches = !batches;
}

size_t discrete_graph_size(void)
{
    return state.graph.count;
}

void discrete_begin_capture(weir_stream *stream)
{
    static uint64_t captures;
    (void)weir_stream_native(stream); /* As whoever captures a stream must. */
    state.capture = ++captures;
}

void discrete_run_graph(void)
{
    state.capture = 0;
    for (size_t i = 0; i < state.graph.count; i++)
        run_step(&state.graph.items[i]);
}

void discrete_destroy_graph(void)
{
    for (size_t i = 0; i < state.graph.count; i++)
        if (state.graph.items[i].owned)
            free(state.graph.items[i].argument);
    for (size_t i = 0; i < state.releases.count; i++)
        state.releases.items[i].function(state.releases.items[i].argument);
    state.graph.count = state.releases.count = 0;
}
