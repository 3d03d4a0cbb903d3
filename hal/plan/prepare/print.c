#include "hal/plan/prepare/print.h"

#include "hal/plan/index/print.h"
#include "hal/plan/prepare/compile.h"

#include <inttypes.h>

enum {
    MAX_SHOWN_MOVES = 16,
    MAX_ELEMENT_BYTES = 16
};

static void print_count(wr_text *text, uint64_t count, const char *one, const char *many)
{
    if (count == UINT64_MAX)
        wr_text_format(text, "any number of %s", many);
    else
        wr_text_format(text, "%" PRIu64 " %s", count, count == 1 ? one : many);
}

static void print_name(wr_text *text, const char *name)
{
    wr_text_format(text, "\"");
    wr_text_printable(text, name);
    wr_text_format(text, "\"");
}

static void print_thunk(wr_text *text, const weir_thunk *thunk)
{
    wr_text_format(text, "thunk %" PRId64, thunk->id);
    if (*thunk->annotation) {
        wr_text_format(text, " ");
        print_name(text, thunk->annotation);
    }
}

static void print_index(wr_text *text, const weir_executable *executable, const char *before,
                        wr_index index)
{
    wr_text_format(text, "%s", before);
    wr_index_print(&executable->indices, index, text);
}

static void print_location(wr_text *text, const weir_executable *executable, const char *before,
                           wr_block_location location)
{
    int64_t offset;
    wr_text_format(text, "%s", before);
    print_name(text, wr_storage_of(executable, location.storage)->name);
    if (!wr_index_is_constant(&executable->indices, location.position, &offset) || offset != 0)
        print_index(text, executable, " at ", location.position);
}

static void print_move(wr_text *text, const weir_executable *executable,
                       const wr_symbolic_move *move)
{
    static const char *const verbs[] = {[WEIR_DESCRIPTOR_COPY] = "copy",
                                        [WEIR_DESCRIPTOR_FILL] = "fill",
                                        [WEIR_DESCRIPTOR_STORE] = "store"};
    wr_text_format(text, "\n");
    print_thunk(text, move->thunk);
    wr_text_format(text, ": %s ", verbs[move->kind]);
    if (move->item) {
        print_index(text, executable, "", move->count);
        wr_text_format(text, " items of ");
    }
    print_count(text, (uint64_t)wr_move_size(move), "byte", "bytes");
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        print_location(text, executable, " from ", move->src);
    if (move->kind == WEIR_DESCRIPTOR_STORE)
        print_index(text, executable, " of ", move->value);
    print_location(text, executable, move->kind == WEIR_DESCRIPTOR_COPY ? " to " : " in ",
                   move->dst);
    if (move->when)
        print_index(text, executable, " where ", move->when);
    if (move->order == WEIR_ORDER_LAST_WINS)
        wr_text_format(text, ", the last wins");
    if (move->order == WEIR_ORDER_SERIAL)
        wr_text_format(text, move->accumulates ? ", accumulating" : ", item by item");
    if (move->flags)
        wr_text_format(text, ", read ahead into scratch");
    if (move->note)
        wr_text_format(text, "\n  fused: %s", move->note);
}

/* Small items cost far more than their bytes do, so a reader must not take them for one copy. */
static void print_elementwise(wr_text *text, const weir_executable *executable, const wr_step *step)
{
    double elements = 0;
    for (const wr_symbolic_move *move = step->moves; move; move = move->next)
        if (move->item && wr_move_size(move) <= MAX_ELEMENT_BYTES)
            elements += (double)wr_move_max_count(executable, move);
    if (elements == 0)
        return;
    wr_text_format(text, ", element by element: %.0f elements, ", elements);
    print_count(text, step->batch->operations, "index operation", "index operations");
}

static void print_moves(wr_text *text, const weir_executable *executable, const wr_step *step)
{
    uint64_t count = 0;
    for (const wr_symbolic_move *move = step->moves; move; move = move->next)
        if (count++ < MAX_SHOWN_MOVES)
            print_move(text, executable, move);
    if (count > MAX_SHOWN_MOVES)
        wr_text_format(text, "\nand %" PRIu64 " more", count - MAX_SHOWN_MOVES);
}

static void print_heading(wr_text *text, const weir_executable *executable, const wr_step *step)
{
    if (step->kind == WR_STEP_MOVES) {
        print_count(text, step->batch->launches, "launch", "launches");
        print_elementwise(text, executable, step);
        return;
    }
    print_thunk(text, step->thunk);
    if (step->kind == WR_STEP_CALL) {
        wr_text_format(text, ", %s ", wr_thunk_kind_name(step->thunk->kind));
        print_name(text, step->thunk->call->name);
        return;
    }
    if (step->kind != WR_STEP_BRANCH)
        wr_text_format(text, ", loop over i%" PRIu32, step->sequence->depth);
    print_index(text, executable,
                step->kind == WR_STEP_LOOP    ? " below "
                : step->kind == WR_STEP_WHILE ? " while "
                                              : ", branch ",
                step->control);
    if (step->formula->fetch)
        wr_text_format(text, ", which is read back");
}

static void print_wait(wr_text *text, const wr_wait *wait)
{
    if (!wait->step) {
        wr_text_format(text, "\nwaits at first for the work before, on stream 0");
        return;
    }
    wr_text_format(text, "\nwaits for step %" PRIu64 " on stream %" PRIu32, wait->step->number,
                   wait->stream);
    if (wait->distance > 0) {
        wr_text_format(text, ", ");
        print_count(text, wait->distance, "iteration back", "iterations back");
    }
}

void wr_step_print(wr_text *text, const weir_executable *executable, const wr_step *step)
{
    wr_text_format(text, "step %" PRIu64, step->number);
    if (executable->stream_count > 1)
        wr_text_format(text, " on stream %" PRIu32, step->stream);
    wr_text_format(text, ": ");
    print_heading(text, executable, step);
    for (uint32_t i = 0; i < step->wait_count; i++)
        print_wait(text, &step->waits[i]);
    print_moves(text, executable, step);
    if (step->note)
        wr_text_format(text, "\nnot fused: %s", step->note);
}

void wr_executable_print(wr_text *text, const weir_executable *executable)
{
    const wr_work_counts counts = wr_count_work(executable);
    wr_text_format(text, "a run on %s: %s", weir_device_name(executable->device),
                   counts.varies ? "at most " : "");
    print_count(text, counts.launches, "launch, ", "launches, ");
    print_count(text, counts.calls, "call, ", "calls, ");
    print_count(text, counts.waits, "wait, ", "waits, ");
    print_count(text, counts.read_backs, "read-back", "read-backs");
    if (counts.operations > 0) {
        wr_text_format(text, "\nthe launches do ");
        print_count(text, counts.operations, "index operation", "index operations");
    }
    wr_text_format(text, "\nscratch: %" PRId64 " bytes on the device, %" PRId64 " pinned",
                   executable->heap_sizes[WR_HEAP_SCRATCH],
                   executable->heap_sizes[WR_HEAP_PINNED_SCRATCH]);
    for (size_t i = 0; i < executable->storage.count; i++) {
        const wr_plan_storage *storage = &executable->storage.items[i];
        if (storage->copies > 1) {
            wr_text_format(text, "\nscratch ");
            print_name(text, storage->name);
            wr_text_format(text, " rotates through %" PRIu32 " copies", storage->copies);
        }
    }
    for (uint32_t stream = 0; stream < executable->stream_count && executable->stream_count > 1;
         stream++)
        wr_text_format(text, "\nstream %" PRIu32 ": %s", stream,
                       wr_planned_stream_name(executable->streams[stream]).text);
    for (size_t i = 0; i < executable->omissions.count; i++) {
        wr_text_format(text, "\ndropped ");
        print_thunk(text, executable->omissions.items[i].thunk);
        wr_text_format(text, ": %s", executable->omissions.items[i].reason);
    }
}
