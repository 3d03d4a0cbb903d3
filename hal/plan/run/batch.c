/* Enqueues batches, and fetches the values that they leave for the host. */
#include "hal/core/synchronize.h"
#include "hal/plan/run/runner.h"

#include <string.h>

enum {
    FEW = 32 /* Bindings, and scalars, that need no allocation. */
};

weir_status wr_runner_value(wr_runner *runner, weir_stream *stream, const wr_formula *formula,
                            int64_t *out_value)
{
    if (!formula->fetch) {
        *out_value = wr_formula_value(formula, runner->variables, 0);
        return WEIR_OK;
    }
    WR_TRY(wr_run_batch(runner, stream, formula->fetch));
    WR_TRY(wr_stream_finish(stream));
    const wr_binding mailbox = wr_runner_find(runner, formula->fetch->mailbox);
    memcpy(out_value, (char *)weir_buffer_host_address(mailbox.buffer) + mailbox.offset,
           sizeof *out_value);
    return WEIR_OK;
}

static weir_status enqueue(wr_runner *runner, weir_stream *stream, const wr_batch *batch,
                           wr_binding *bindings, int64_t *scalars)
{
    for (uint32_t i = 0; i < batch->binding_count; i++) {
        bindings[i] = wr_runner_find(runner, batch->bindings[i].storage);
        bindings[i].offset += wr_formula_value(&batch->bindings[i].offset, runner->variables, 0);
    }
    for (uint32_t i = 0; i < batch->scalar_count; i++)
        WR_TRY(wr_runner_value(runner, stream, &batch->scalars[i], &scalars[i]));
    const wr_move_arguments arguments = {batch->name, bindings, scalars,
                                         &runner->executable->copy_options};
    return wr_move_list_enqueue(stream, batch->list, &arguments);
}

weir_status wr_run_batch(wr_runner *runner, weir_stream *stream, const wr_batch *batch)
{
    wr_binding few_bindings[FEW];
    int64_t few_scalars[FEW];
    if (!batch->list)
        return WEIR_OK;
    if (batch->binding_count <= FEW && batch->scalar_count <= FEW)
        return enqueue(runner, stream, batch, few_bindings, few_scalars);
    wr_binding *bindings = wr_allocate(batch->binding_count, sizeof *bindings);
    int64_t *scalars = wr_allocate(batch->scalar_count, sizeof *scalars);
    const weir_status status = bindings && scalars
                                   ? enqueue(runner, stream, batch, bindings, scalars)
                                   : WEIR_OUT_OF_MEMORY;
    free(bindings);
    free(scalars);
    return status;
}
