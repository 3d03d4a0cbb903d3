/* Counts the work of one run, without running it. */
#include "hal/base/options.h"
#include "hal/plan/prepare/compile.h"

static void add_times(uint64_t *sum, uint64_t count, uint64_t times)
{
    if (!wr_multiply(count, times, &count) || !wr_add(*sum, count, sum))
        *sum = UINT64_MAX;
}

static void add_counts(wr_work_counts *sum, const wr_work_counts *part, uint64_t times)
{
    add_times(&sum->launches, part->launches, times);
    add_times(&sum->calls, part->calls, times);
    add_times(&sum->waits, part->waits, times);
    add_times(&sum->read_backs, part->read_backs, times);
    add_times(&sum->iterations, part->iterations, times);
    add_times(&sum->items, part->items, times);
    add_times(&sum->bytes, part->bytes, times);
    add_times(&sum->serial_items, part->serial_items, times);
    add_times(&sum->serial_bytes, part->serial_bytes, times);
    add_times(&sum->operations, part->operations, times);
    add_times(&sum->work, part->work, times);
    sum->varies |= part->varies;
}

static wr_work_counts larger_counts(wr_work_counts a, wr_work_counts b)
{
    return (wr_work_counts){
        .launches = WR_MAX(a.launches, b.launches),
        .calls = WR_MAX(a.calls, b.calls),
        .waits = WR_MAX(a.waits, b.waits),
        .read_backs = WR_MAX(a.read_backs, b.read_backs),
        .iterations = WR_MAX(a.iterations, b.iterations),
        .items = WR_MAX(a.items, b.items),
        .bytes = WR_MAX(a.bytes, b.bytes),
        .serial_items = WR_MAX(a.serial_items, b.serial_items),
        .serial_bytes = WR_MAX(a.serial_bytes, b.serial_bytes),
        .operations = WR_MAX(a.operations, b.operations),
        .work = WR_MAX(a.work, b.work),
        .varies = true,
    };
}

static uint64_t count_fetches(const wr_formula *formulas, size_t count)
{
    uint64_t fetches = 0;
    for (size_t i = 0; i < count; i++)
        fetches += formulas[i].fetch != NULL;
    return fetches;
}

static wr_work_counts count_sequence(const weir_executable *executable, const wr_sequence *sequence,
                                     uint64_t iterations);

static wr_work_counts count_control(const weir_executable *executable, const wr_step *step)
{
    const wr_range range = wr_node_of(executable, step->control)->range;
    wr_work_counts sum = {0};
    if (step->kind == WR_STEP_LOOP) {
        sum = count_sequence(executable, step->bodies, (uint64_t)range.high);
        add_times(&sum.work, 1, (uint64_t)range.high);
        add_times(&sum.iterations, 1, (uint64_t)range.high);
    } else {
        for (size_t i = 0; i < step->body_count; i++) {
            const wr_work_counts body = count_sequence(executable, &step->bodies[i], 1);
            if (step->kind == WR_STEP_BRANCH)
                sum = larger_counts(sum, body);
            else
                add_counts(&sum, &body, UINT64_MAX);
        }
    }
    add_times(&sum.read_backs, count_fetches(step->formula, 1),
              step->kind == WR_STEP_WHILE ? UINT64_MAX : 1);
    if (step->kind == WR_STEP_WHILE)
        sum.iterations = UINT64_MAX;
    sum.varies |= step->kind != WR_STEP_LOOP || range.low != range.high;
    return sum;
}

static wr_work_counts count_moves(const weir_executable *executable, const wr_step *step)
{
    wr_work_counts sum = {
        .launches = step->batch->launches,
        .operations = step->batch->operations,
        .read_backs = count_fetches(step->batch->scalars, step->batch->scalar_count),
    };
    for (const wr_symbolic_move *move = step->moves; move; move = move->next) {
        const uint64_t items = (uint64_t)WR_MAX(wr_move_max_count(executable, move), 0);
        const uint64_t serial = move->order == WEIR_ORDER_SERIAL && !move->accumulates ? items : 0;
        add_times(&sum.items, 1, items);
        add_times(&sum.bytes, (uint64_t)wr_move_size(move), items);
        add_times(&sum.serial_items, 1, serial);
        add_times(&sum.serial_bytes, (uint64_t)wr_move_size(move), serial);
    }
    return sum;
}

static wr_work_counts count_step(const weir_executable *executable, const wr_step *step)
{
    if (step->kind == WR_STEP_MOVES)
        return count_moves(executable, step);
    if (step->kind == WR_STEP_CALL)
        return (wr_work_counts){
            .calls = 1,
            .read_backs = count_fetches(step->site->values, step->thunk->call->operand_count) +
                          count_fetches(step->site->grid, WR_COUNT(step->site->grid))};
    return count_control(executable, step);
}

static wr_work_counts count_sequence(const weir_executable *executable, const wr_sequence *sequence,
                                     uint64_t iterations)
{
    wr_work_counts sum = {0};
    if (iterations == 0)
        return sum;
    sum.waits = (uint64_t)__builtin_popcount(sequence->joins);
    for (const wr_step *step = sequence->first; step; step = step->next) {
        const wr_work_counts part = count_step(executable, step);
        add_counts(&sum, &part, iterations);
        add_times(&sum.work, 1, iterations);
        for (const wr_wait *wait = step->waits; wait && wait < step->waits + step->wait_count;
             wait++)
            add_times(&sum.waits, 1,
                      wait->step ? iterations - WR_MIN(iterations, wait->distance) : 1);
    }
    return sum;
}

wr_work_counts wr_count_work(const weir_executable *executable)
{
    return count_sequence(executable, &executable->root, 1);
}

weir_status weir_executable_describe(const weir_executable *executable,
                                     weir_executable_info *out_info)
{
    WR_REQUIRE(executable);
    WR_REQUIRE(out_info);
    const wr_work_counts counts = wr_count_work(executable);
    const weir_executable_info info = {
        .launches = counts.launches,
        .calls = counts.calls,
        .waits = counts.waits,
        .read_backs = counts.read_backs,
        .scratch_size = (uint64_t)executable->heap_sizes[WR_HEAP_SCRATCH],
        .pinned_size = (uint64_t)executable->heap_sizes[WR_HEAP_PINNED_SCRATCH],
        .table_entries = executable->table_entries,
        .stream_count = executable->stream_count,
        .counts_are_max = counts.varies,
        .iterations = counts.iterations,
        .items = counts.items,
        .bytes = counts.bytes,
        .serial_items = counts.serial_items,
        .serial_bytes = counts.serial_bytes,
        .index_operations = counts.operations,
    };
    return WR_WRITE_STRUCT(out_info, &info);
}
