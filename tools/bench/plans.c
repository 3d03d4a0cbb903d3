/* Builds, prepares and runs the plans that cases time. */
#include "tools/bench/plans.h"

DEFINE_RELEASE(hlo_module)
DEFINE_RELEASE(plan)
DEFINE_RELEASE(executable)

weir_status build_row_loop(bench *b, const row_loop *loop, weir_plan **out_plan)
{
    weir_builder *p = NULL;
    TRY(weir_builder_create(&p));
    const int64_t rows = (int64_t)loop->rows;
    const weir_shape shape = {WEIR_U8, 2, {rows, (int64_t)loop->row_size}};
    const weir_slice src = weir_builder_buffer(p, "src", WEIR_ROLE_INPUT, &shape, NULL);
    const weir_slice dst = weir_builder_buffer(p, "dst", WEIR_ROLE_OUTPUT, &shape, NULL);
    const weir_index i = weir_builder_begin_loop(p, weir_index_constant(p, rows));
    weir_index origin = weir_index_affine(p, i, loop->stride, loop->first);
    if (loop->wraps)
        origin = weir_index_modulo(p, origin, rows);
    weir_builder_copy(p, weir_slice_at(p, dst, 0, i), weir_slice_at(p, src, 0, origin), NULL);
    weir_builder_end(p);
    TRY(weir_builder_finish(p, out_plan));
    return bench_own(b, *out_plan, release_plan);
}

weir_status read_module(bench *b, const void *text, size_t size, weir_hlo_module **out_module)
{
    TRY(weir_hlo_read(text, size, NULL, out_module));
    return bench_own(b, *out_module, release_hlo_module);
}

weir_status lower_module(bench *b, const weir_hlo_module *module, weir_plan **out_plan)
{
    TRY(weir_hlo_lower(module, NULL, out_plan));
    return bench_own(b, *out_plan, release_plan);
}

weir_status prepare_plan_run(bench *b, weir_plan *plan, size_t bytes, plan_run *out_run)
{
    TRY(weir_plan_prepare(plan, b->device, NULL, &out_run->executable));
    TRY(bench_own(b, out_run->executable, release_executable));
    out_run->info.struct_size = sizeof out_run->info;
    TRY(weir_executable_describe(out_run->executable, &out_run->info));
    TRY(random_buffer(b, WEIR_MEMORY_DEVICE, bytes, &out_run->buffers[0]));
    return bench_buffer(b, WEIR_MEMORY_DEVICE, bytes, &out_run->buffers[1]);
}

weir_status verify_reversal(bench *b, weir_plan *plan, size_t rows, size_t row_size,
                            plan_run *out_run)
{
    size_t *origins = bench_array(b, rows, sizeof *origins);
    if (!origins)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < rows; i++)
        origins[i] = rows - 1 - i;
    TRY(prepare_plan_run(b, plan, rows * row_size, out_run));
    const content result = {&out_run->buffers[1], 1, generate_pieces,
                            &(piece_map){row_size, origins}};
    return verify(b, &(contender){"weir", enqueue_plan_run, out_run, .result = &result});
}

weir_status enqueue_plan_run(bench *b, void *run)
{
    const plan_run *r = run;
    const weir_run bindings = {sizeof bindings, r->buffers, COUNT(r->buffers)};
    return weir_stream_run(b->stream, r->executable, &bindings);
}

weir_status prepare_and_release(bench *b, void *plan)
{
    weir_executable *executable = NULL;
    TRY(weir_plan_prepare(plan, b->device, NULL, &executable));
    weir_executable_release(executable);
    return WEIR_OK;
}
