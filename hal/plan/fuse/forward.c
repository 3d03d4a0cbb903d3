/*
 * If one earlier copy wrote all that a copy reads, and nothing has written its source since, the
 * later one can read that source. The two are then independent, and one into scratch is often dead.
 */
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/fuse/mapping.h"
#include "hal/plan/steps/access_log.h"

enum {
    SMALL_COPY = 1 << 20, /* Below this the launch costs more than any order of reading. */
    MAX_HELD = 64 << 20   /* Bytes of scratch that one pass may keep alive for longer. */
};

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
    const wr_index offset = wr_map_reader(pool, writer, reader, strides);
    if (offset && writer->kind == WEIR_DESCRIPTOR_COPY &&
        is_cheaper(work, writer, reader, strides)) {
        const wr_index position = wr_index_binary(pool, WEIR_OP_ADD, writer->src.position, offset);
        return redirect(work, step, stamp,
                        (wr_block_location){writer->src.storage, position, strides});
    }
    if (offset && writer->kind == WEIR_DESCRIPTOR_FILL &&
        wr_keeps_pattern(pool, writer, reader, offset)) {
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
