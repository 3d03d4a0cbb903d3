/*
 * Narrows a copy that fills scratch to the few blocks of it that are read. XLA copies a whole array
 * before it updates it if a later fusion takes even one row of the old one, as in a swap.
 */
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/steps/access.h"
#include "hal/tensor/region.h"
#include "hal/tensor/view.h"

enum {
    MIN_SIZE = 1 << 14, /* Bytes. A smaller copy takes no longer than a launch. */
    MAX_BLOCKS = 8,
    MAX_DISTANCE = 32 /* In steps, from the copy to its last reader. */
};

typedef struct narrower {
    weir_executable *executable;
    size_t *readers;
    wr_block_accesses accesses; /* Of one step. */
    wr_block_accesses loads;    /* Of one position. */
    wr_block_accesses writes;   /* Of the copy, and of all since. */
    wr_block_access blocks[MAX_BLOCKS];
    size_t count;
    int64_t size; /* Of the blocks. */
} narrower;

/* Whether a move copies all of some scratch from bytes in the same order, for few readers. */
static bool is_candidate(const narrower *work, const wr_symbolic_move *move)
{
    const wr_plan_storage *storage = wr_storage_of(work->executable, move->dst.storage);
    return move->kind == WEIR_DESCRIPTOR_COPY && !move->item && !move->when && !move->flags &&
           !move->next && storage->role == WEIR_ROLE_SCRATCH && storage->size >= MIN_SIZE &&
           move->src.storage != move->dst.storage && wr_move_size(move) == storage->size &&
           wr_node_of(work->executable, move->dst.position)->range.high == 0 &&
           wr_same_strides(move->rank, move->shape, move->src.strides, move->dst.strides) &&
           work->readers[move->dst.storage] <= MAX_BLOCKS;
}

/* Adds a block that is read, if the copy can know where it is, and can write it. */
static weir_status add_block(narrower *work, const wr_block_access *read)
{
    work->loads.count = 0;
    WR_TRY(wr_list_loads(work->executable, &read->location.position, 1, &work->loads));
    for (size_t i = 0; i < work->loads.count; i++)
        for (size_t k = 0; k < work->writes.count; k++)
            if (work->loads.items[i].space == work->writes.items[k].space)
                return WEIR_OK;
    if (wr_node_of(work->executable, read->location.position)->item ||
        wr_strided_self_overlap(read->element_size, read->rank, read->shape,
                                read->location.strides) != WR_DISJOINT)
        return WEIR_OK;
    work->blocks[work->count++] = *read;
    work->size += wr_element_count(read->rank, read->shape) * read->element_size;
    return WEIR_OK;
}

static weir_status find_blocks(narrower *work, const wr_step *step, uint32_t storage)
{
    work->count = work->writes.count = 0;
    work->size = 0;
    for (unsigned distance = 0; step && step->body_count == 0 && distance <= MAX_DISTANCE &&
                                work->count < work->readers[storage];
         step = step->next, distance++) {
        WR_TRY(wr_list_step(work->executable, step, false, &work->accesses));
        const wr_block_access *accesses = work->accesses.items;
        for (size_t i = 0; i < work->accesses.count; i++) {
            if (accesses[i].reads && accesses[i].location.storage == storage && step->moves)
                WR_TRY(add_block(work, &accesses[i]));
            if (accesses[i].writes)
                WR_TRY(WR_APPEND(&work->writes, accesses[i]));
        }
    }
    return WEIR_OK;
}

static weir_status narrow(narrower *work, wr_step *step)
{
    const wr_symbolic_move *whole = step->moves;
    wr_sequence parts = {.depth = step->sequence->depth};
    WR_TRY(find_blocks(work, step, whole->dst.storage));
    if (work->count != work->readers[whole->dst.storage] || work->size > wr_move_size(whole) / 4)
        return WEIR_OK;
    for (const wr_block_access *block = work->blocks; block < work->blocks + work->count; block++) {
        wr_symbolic_move part = *whole;
        part.element_size = block->element_size;
        part.rank = block->rank;
        part.shape = block->shape;
        part.dst = block->location;
        part.src.strides = part.dst.strides;
        part.src.position = wr_index_binary(&work->executable->indices, WEIR_OP_ADD,
                                            whole->src.position, part.dst.position);
        part.note = "it copies only what is read later";
        WR_TRY(work->executable->indices.status);
        WR_TRY(wr_sequence_add_move(work->executable, &parts, &part, step->request));
        work->loads.count = 0;
        WR_TRY(wr_list_move(work->executable, &part, &work->loads));
        for (size_t i = 0; i < work->loads.count; i++)
            work->readers[work->loads.items[i].location.storage] += work->loads.items[i].reads;
    }
    wr_sequence_splice(step->sequence, step, &parts);
    wr_step_unlink(step);
    return WEIR_OK;
}

weir_status wr_narrow_copies(weir_executable *executable)
{
    narrower work = {executable};
    weir_status status = wr_count_readers(executable, &work.readers);
    for (wr_step *step = executable->root.first; step && status == WEIR_OK;
         step = wr_step_following(step))
        if (step->moves && is_candidate(&work, step->moves))
            status = narrow(&work, step);
    free(work.readers);
    free(work.accesses.items);
    free(work.loads.items);
    free(work.writes.items);
    return status;
}
