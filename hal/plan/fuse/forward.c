/*
 * If one earlier copy wrote all that a copy reads, and nothing has written its source since, the
 * later one can read that source. The two are then independent, and one into scratch is often dead.
 */
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/index/analysis.h"
#include "hal/plan/steps/access_log.h"

#include <string.h>

enum {
    SMALL_COPY = 1 << 20, /* Below this the launch costs more than any order of reading. */
    MAX_HELD = 64 << 20   /* Bytes of scratch that one pass may keep alive for longer. */
};

typedef struct mapped_axis {
    int64_t count;
    int64_t stride; /* In the destination; positive. */
    int64_t source_stride;
    wr_range used; /* The coordinates that the reader reaches. */
} mapped_axis;

/* Where each byte that a copy wrote came from. Axis 0 is contiguous bytes; strides rise. */
typedef struct mapping {
    int64_t first;         /* The lowest byte of the destination. */
    int64_t source_offset; /* Of its origin, from the copy's source position. */
    uint32_t rank;
    mapped_axis axes[WEIR_MAX_RANK + 1];
} mapping;

static void merge_axes(mapping *map)
{
    uint32_t kept = 0;
    for (uint32_t at = 1; at < map->rank; at++) {
        mapped_axis *lower = &map->axes[kept];
        const mapped_axis upper = map->axes[at];
        if (upper.stride == lower->stride * lower->count &&
            upper.source_stride == lower->source_stride * lower->count)
            lower->count *= upper.count;
        else
            map->axes[++kept] = upper;
    }
    map->rank = kept + 1;
}

/* A fill maps each byte to the same byte of an endless row of its pattern. */
static mapping map_move(const wr_symbolic_move *move, int64_t position)
{
    const int64_t *source =
        move->kind == WEIR_DESCRIPTOR_COPY ? move->src.strides : move->dst.strides;
    mapping map = {position, .rank = 1, .axes = {{move->element_size, 1, 1}}};
    for (uint32_t axis = 0; axis < move->rank; axis++) {
        mapped_axis next = {move->shape[axis], move->dst.strides[axis], source[axis]};
        if (next.count == 1)
            continue;
        if (next.stride < 0) {
            map.first += (next.count - 1) * next.stride;
            map.source_offset += (next.count - 1) * next.source_stride;
            next = (mapped_axis){next.count, -next.stride, -next.source_stride};
        }
        uint32_t at = map.rank++;
        for (; map.axes[at - 1].stride > next.stride; at--)
            map.axes[at] = map.axes[at - 1];
        map.axes[at] = next;
    }
    merge_axes(&map);
    return map;
}

/* Finds the reader's first byte in the mapping, and gives the offset that it was copied from. */
static bool map_start(mapping *map, int64_t start, int64_t *out_offset)
{
    int64_t rest = start - map->first;
    *out_offset = map->source_offset;
    for (uint32_t at = map->rank; at-- > 0;) {
        mapped_axis *axis = &map->axes[at];
        const int64_t coordinate = rest / axis->stride;
        if (rest < 0 || coordinate >= axis->count)
            return false;
        axis->used = (wr_range){coordinate, coordinate};
        rest %= axis->stride;
        *out_offset += coordinate * axis->source_stride;
    }
    return true;
}

/* Spends one axis on up to `steps` strides of the reader, and gives that stride in the source. */
static bool map_steps(mapping *map, int64_t steps, int64_t stride, int64_t *out_stride)
{
    uint32_t at = map->rank - 1;
    int64_t length;
    *out_stride = 0;
    if (steps == 0 || stride == 0)
        return true;
    while ((uint64_t)map->axes[at].stride > wr_magnitude(stride))
        at--;
    mapped_axis *axis = &map->axes[at];
    int64_t *edge = stride < 0 ? &axis->used.low : &axis->used.high;
    if (stride % axis->stride != 0 || !wr_multiply(steps, stride / axis->stride, &length) ||
        !wr_add(*edge, length, edge) || *edge < 0 || *edge >= axis->count)
        return false;
    *out_stride = stride / axis->stride * axis->source_stride;
    return true;
}

/* The same for the reader's position. Gives its origin's offset, or none if there is no such
 * index. */
static wr_index map_position(wr_indices *pool, mapping *map, wr_index position)
{
    wr_affine form = wr_index_affine_form(pool, position);
    int64_t start = form.constant;
    int64_t offset;
    for (uint32_t i = 0; i < form.count; i++) {
        const wr_range range = wr_index_node(pool, form.terms[i].atom)->range;
        if (!wr_multiply(form.terms[i].factor, range.low, &offset) ||
            !wr_add(start, offset, &start))
            return WR_NO_INDEX;
    }
    if (start < 0 || !map_start(map, start, &offset))
        return WR_NO_INDEX;
    wr_index sum = wr_index_constant(pool, WEIR_S64, offset);
    for (uint32_t i = 0; i < form.count; i++) {
        const wr_range range = wr_index_node(pool, form.terms[i].atom)->range;
        int64_t steps, factor;
        if (!wr_subtract(range.high, range.low, &steps) ||
            !map_steps(map, steps, form.terms[i].factor, &factor))
            return WR_NO_INDEX;
        const wr_index atom = wr_index_convert(pool, form.terms[i].atom, WEIR_S64);
        const wr_index moved = wr_index_with(pool, WEIR_OP_SUBTRACT, atom, range.low);
        sum = wr_index_binary(pool, WEIR_OP_ADD, sum,
                              wr_index_with(pool, WEIR_OP_MULTIPLY, moved, factor));
    }
    return sum;
}

/* Gives the reader's source as seen from the writer's, or none if the writer does not cover it. */
static wr_index map_reader(wr_indices *pool, const wr_symbolic_move *writer,
                           const wr_symbolic_move *reader, int64_t *out_strides)
{
    int64_t position, byte_stride;
    if (!wr_index_is_constant(pool, writer->dst.position, &position))
        return WR_NO_INDEX;
    mapping map = map_move(writer, position);
    const wr_index offset = map_position(pool, &map, reader->src.position);
    if (!offset || !map_steps(&map, reader->element_size - 1, 1, &byte_stride) ||
        (reader->element_size > 1 && byte_stride != 1))
        return WR_NO_INDEX;
    for (uint32_t axis = 0; axis < reader->rank; axis++)
        if (!map_steps(&map, reader->shape[axis] - 1, reader->src.strides[axis],
                       &out_strides[axis]))
            return WR_NO_INDEX;
    return offset;
}

/* Whether each element that the reader takes from a fill is the fill's pattern. */
static bool keeps_pattern(const wr_indices *pool, const wr_symbolic_move *fill,
                          const wr_symbolic_move *reader, wr_index offset)
{
    const uint64_t size = fill->element_size;
    if (reader->element_size <= size && memcmp(fill->pattern, fill->pattern + 1, size - 1) == 0)
        return true;
    uint64_t grid = wr_gcd(wr_magnitude(wr_index_affine_form(pool, offset).constant),
                           wr_index_divisor(pool, offset));
    for (uint32_t axis = 0; axis < reader->rank; axis++)
        grid = wr_gcd(grid, wr_magnitude(reader->src.strides[axis]));
    for (uint32_t axis = 0; axis < fill->rank; axis++)
        grid = wr_gcd(grid, wr_magnitude(fill->dst.strides[axis]));
    return reader->element_size == size && wr_gcd(grid, size) == size;
}

typedef struct forwarder {
    weir_executable *executable;
    const size_t *readers;
    wr_access_log writes;
    WR_ARRAY(const wr_step *) steps; /* By stamp, less 1. */
    wr_block_accesses accesses;
    uint32_t depth;
    uint64_t latest_birth; /* The stamp of the latest step at which any scratch was born. */
    int64_t held;
} forwarder;

/* Whether a copy with these source strides reads each byte once, in pieces as long as it writes. */
static bool reads_long_pieces(const wr_symbolic_move *reader, const int64_t *strides)
{
    const uint32_t fastest = wr_move_axis(reader, false);
    for (uint32_t axis = 0; axis < reader->rank; axis++)
        if (reader->shape[axis] > 1 && strides[axis] == 0)
            return false;
    return !reader->item &&
           (fastest == reader->rank || strides[fastest] == reader->dst.strides[fastest]);
}

/* Whether forwarding pays. Bytes that came over the bus must not cross it again, nor in smaller
 * pieces. */
static bool is_cheaper(const forwarder *work, const wr_symbolic_move *writer,
                       const wr_symbolic_move *reader, const int64_t *strides)
{
    const weir_executable *executable = work->executable;
    const bool scratch = wr_storage_of(executable, reader->src.storage)->role == WEIR_ROLE_SCRATCH;
    if (wr_move_direction(executable, writer) != WR_DIRECTION_UP)
        return scratch || wr_move_size(reader) <= SMALL_COPY || reads_long_pieces(reader, strides);
    return scratch && work->readers[reader->src.storage] == 1 &&
           reads_long_pieces(reader, strides) &&
           wr_storage_of(executable, reader->dst.storage)->memory == WEIR_MEMORY_DEVICE;
}

/* Whether all that the move at `stamp` read is still as it was. */
static weir_status is_fresh(forwarder *work, const wr_symbolic_move *writer, uint64_t stamp,
                            bool *out_fresh)
{
    work->accesses.count = 0;
    WR_TRY(wr_list_move(work->executable, writer, &work->accesses));
    *out_fresh = true;
    for (size_t i = 0; i < work->accesses.count; i++)
        if (work->accesses.items[i].reads)
            *out_fresh &= wr_access_log_latest(&work->writes, 0, &work->accesses.items[i],
                                               (wr_gap){work->depth}, stamp - 1) < stamp;
    return WEIR_OK;
}

/* The bytes of scratch that a reader needs no more once it is forwarded. */
static int64_t spared_by(const forwarder *work, const wr_symbolic_move *reader)
{
    const wr_plan_storage *storage = wr_storage_of(work->executable, reader->src.storage);
    return storage->role == WEIR_ROLE_SCRATCH ? storage->size : 0;
}

/* Keeps a source alive until `step`, unless too much would then be alive at once. */
static bool hold(forwarder *work, wr_plan_storage *source, int64_t spared, const wr_step *step,
                 uint64_t since)
{
    if (source->role != WEIR_ROLE_SCRATCH || source->dies >= step->number)
        return true;
    const int64_t more = work->latest_birth > since ? WR_MAX(source->size - spared, 0) : 0;
    if (more > MAX_HELD - work->held)
        return false;
    work->held += more;
    source->dies = step->number;
    return true;
}

static weir_status redirect(forwarder *work, const wr_step *step, uint64_t stamp,
                            wr_block_location source)
{
    weir_executable *executable = work->executable;
    wr_symbolic_move *reader = step->moves;
    const int64_t spared = spared_by(work, reader);
    wr_symbolic_move changed = *reader;
    changed.src = source;
    WR_TRY(executable->indices.status);
    WR_TRY(wr_move_find_overlaps(executable, &changed, work->depth));
    if ((changed.flags & ~reader->flags) &&
        wr_move_max_count(executable, reader) > spared / wr_move_size(reader))
        return WEIR_OK; /* It would go through more scratch than it spares. */
    if (!hold(work, wr_storage_of(executable, source.storage), spared, step, stamp))
        return WEIR_OK;
    changed.src.strides =
        wr_arena_duplicate(&executable->arena, source.strides, reader->rank, sizeof(int64_t));
    if (!changed.src.strides)
        return WEIR_OUT_OF_MEMORY;
    *reader = changed;
    return WEIR_OK;
}

static weir_status forward(forwarder *work, const wr_symbolic_move *writer, uint64_t stamp,
                           const wr_step *step)
{
    wr_symbolic_move *reader = step->moves;
    wr_indices *pool = &work->executable->indices;
    int64_t strides[WEIR_MAX_RANK];
    const wr_index offset = map_reader(pool, writer, reader, strides);
    if (offset && writer->kind == WEIR_DESCRIPTOR_COPY &&
        is_cheaper(work, writer, reader, strides)) {
        const wr_index position = wr_index_binary(pool, WEIR_OP_ADD, writer->src.position, offset);
        return redirect(work, step, stamp,
                        (wr_block_location){writer->src.storage, position, strides});
    }
    if (offset && writer->kind == WEIR_DESCRIPTOR_FILL &&
        keeps_pattern(pool, writer, reader, offset)) {
        reader->kind = WEIR_DESCRIPTOR_FILL;
        reader->pattern = writer->pattern;
        reader->src = (wr_block_location){0};
        reader->flags &= ~(unsigned)WR_MOVE_SOURCE_OVERLAPS;
    }
    return pool->status;
}

static const wr_symbolic_move *only_move(const wr_step *step)
{
    return step->moves && !step->moves->next ? step->moves : NULL;
}

static weir_status forward_step(forwarder *work, const wr_step *step)
{
    const wr_symbolic_move *reader = only_move(step);
    if (!reader || reader->kind != WEIR_DESCRIPTOR_COPY || reader->order == WEIR_ORDER_SERIAL ||
        wr_storage_of(work->executable, reader->src.storage)->may_overlap)
        return WEIR_OK;
    const wr_block_access read = wr_move_read(work->executable, reader);
    const uint64_t stamp = wr_access_log_latest(&work->writes, 0, &read, (wr_gap){work->depth}, 0);
    const wr_symbolic_move *writer = stamp > 0 ? only_move(work->steps.items[stamp - 1]) : NULL;
    bool fresh;
    if (!writer || writer->item || writer->when || writer->kind == WEIR_DESCRIPTOR_STORE)
        return WEIR_OK;
    WR_TRY(is_fresh(work, writer, stamp, &fresh));
    return fresh ? forward(work, writer, stamp, step) : WEIR_OK;
}

static weir_status note_writes(forwarder *work, const wr_step *step)
{
    WR_TRY(WR_APPEND(&work->steps, step));
    WR_TRY(wr_list_step(work->executable, step, true, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++) {
        const wr_block_access *access = &work->accesses.items[i];
        const wr_plan_storage *storage = wr_storage_of(work->executable, access->location.storage);
        if (storage->role == WEIR_ROLE_SCRATCH && storage->born >= step->number)
            work->latest_birth = work->steps.count;
        if (access->writes)
            WR_TRY(wr_access_log_add(&work->writes, 0, access, work->steps.count));
    }
    return WEIR_OK;
}

static weir_status forward_sequence(forwarder *work, const wr_sequence *sequence)
{
    wr_access_log_free(&work->writes);
    work->steps.count = 0;
    work->depth = sequence->depth;
    work->latest_birth = 0;
    for (const wr_step *step = sequence->first; step; step = step->next) {
        WR_TRY(forward_step(work, step));
        if (step->next)
            WR_TRY(note_writes(work, step));
    }
    return WEIR_OK;
}

weir_status wr_forward_copies(weir_executable *executable)
{
    size_t *readers;
    WR_TRY(wr_count_readers(executable, &readers));
    forwarder work = {executable, readers, {executable}};
    weir_status status = WEIR_OK;
    for (wr_sequence *sequence = &executable->root; sequence && status == WEIR_OK;
         sequence = wr_sequence_following(sequence))
        status = forward_sequence(&work, sequence);
    wr_access_log_free(&work.writes);
    free(work.steps.items);
    free(work.accesses.items);
    free(readers);
    return status;
}
