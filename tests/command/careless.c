/* A binder whose calls declare their work on a stream of their own, and wait for nothing. */
#include <weir/lower.h>

static weir_status call_aside(void *user, const weir_call *call)
{
    const weir_use result = {call->operands[call->operand_count - 1].view, WEIR_WRITE};
    weir_stream *aside;
    (void)user;
    weir_status status = weir_stream_substream(call->stream, &aside);
    if (status != WEIR_OK)
        return status;
    status = weir_stream_record_use(aside, "careless kernel", &result, 1);
    weir_stream_release(aside);
    return status;
}

static weir_status bind(void *user, const struct weir_hlo_instruction *instruction,
                        weir_hlo_binding *binding)
{
    (void)user;
    (void)instruction;
    binding->target.function = call_aside;
    return WEIR_OK;
}

weir_status weir_binder_open_v1(weir_device *device, weir_binder *binder)
{
    (void)device;
    binder->bind = bind;
    return WEIR_OK;
}
