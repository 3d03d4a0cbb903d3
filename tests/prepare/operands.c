/* What a plan's calls can and cannot do to their operands. */
#include "tests/prepare/rig.h"

#include <string.h>

static const int32_t CONSTANT[] = {5, 1, 7, 3};

static weir_slice add_constant(rig *r, weir_memory memory)
{
    const weir_plan_buffer_options options = {sizeof options, .data = CONSTANT, .memory = memory};
    return weir_builder_buffer(r->b, "constant", WEIR_ROLE_CONSTANT,
                               &(weir_shape){WEIR_S32, 2, {1, 4}}, &options);
}

static weir_status copy_backwards(void *user, const weir_call *call)
{
    (void)user;
    return weir_stream_copy_view(call->stream, &call->operands[0].view, &call->operands[1].view,
                                 NULL);
}

static void an_operand_that_is_only_read_is_read_only(weir_device *device)
{
    static const weir_role roles[] = {WEIR_ROLE_INPUT, WEIR_ROLE_IN_OUT, WEIR_ROLE_SCRATCH,
                                      WEIR_ROLE_CONSTANT};
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++) {
        rig r;
        rig_begin(&r, device);
        const weir_slice out = rig_array(&r, WEIR_ROLE_OUTPUT, 1, 4);
        const weir_slice in = roles[i] == WEIR_ROLE_CONSTANT ? add_constant(&r, WEIR_MEMORY_DEVICE)
                                                             : rig_array(&r, roles[i], 1, 4);
        const weir_operand operands[] = {{in, WEIR_READ}, {out, WEIR_READ_WRITE}};
        const weir_call_options call = {
            sizeof call, "back", {.function = copy_backwards}, operands, 2};
        weir_builder_foreign_call(r.b, &call);
        rig_prepare(&r, 0);
        CHECK_FAILS(weir_stream_run(r.stream, r.executable, &r.run), WEIR_INVALID_ARGUMENT,
                    "read-only");
        rig_end(&r);
    }
}

static weir_status increment(void *words)
{
    for (size_t i = 0; i < 4; i++)
        ((int32_t *)words)[i]++;
    return WEIR_OK;
}

/* Writes its operand behind weir's back, as a framework that ignores the read-only flag does. */
static weir_status increment_operand(void *user, const weir_call *call)
{
    (void)user;
    const weir_view *view = &call->operands[0].view;
    void *words = (char *)weir_buffer_host_address(view->buffer) + view->offset;
    if (call->stream)
        CHECK_OK(weir_stream_synchronize(call->stream));
    return increment(words);
}

static void a_call_cannot_change_a_constant_for_later_runs(weir_device *device)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        rig r;
        rig_begin(&r, device);
        const weir_slice out = rig_array(&r, WEIR_ROLE_OUTPUT, 1, 4);
        const weir_operand operands[] = {{add_constant(&r, WEIR_MEMORY_PINNED)}, {out}};
        const weir_call_options call = {
            sizeof call, "add", {.function = increment_operand}, operands, 1};
        rig_foreign_copy(&r, out, operands[0].slice, 0);
        (variant & 1 ? weir_builder_host_callback : weir_builder_foreign_call)(r.b, &call);
        rig_prepare(&r, variant & 2 ? WEIR_PREPARE_IN_ORDER : 0);
        for (int run = 0; run < 3; run++) {
            rig_run(&r);
            for (int64_t word = 0; word < 4; word++)
                CHECK_EQUAL(rig_read(&r, 0, word), CONSTANT[word]);
        }
        rig_end(&r);
    }
}

static weir_status write_first_word(void *user, const weir_call *call)
{
    (void)user;
    *(int32_t *)call->operands[0].address = 9;
    return WEIR_OK;
}

static void a_call_that_writes_a_part_keeps_what_the_plan_wrote_before(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice out = rig_array(&r, WEIR_ROLE_OUTPUT, 1, 4);
    const weir_operand scratch = {rig_pinned(&r, WEIR_ROLE_SCRATCH, 1, 4), WEIR_WRITE};
    const weir_call_options call = {
        sizeof call, "part", {.function = write_first_word}, &scratch, 1};
    weir_builder_fill(r.b, scratch.slice, &CONSTANT[2], NULL);
    weir_builder_host_callback(r.b, &call);
    weir_builder_copy(r.b, out, scratch.slice, NULL);
    rig_compare(&r, 0);
    CHECK_EQUAL(rig_read(&r, 0, 0), 9);
    CHECK_EQUAL(rig_read(&r, 0, 3), CONSTANT[2]);
    rig_end(&r);
}

static weir_status count_block(const weir_block *block, void *const *arguments)
{
    (void)block;
    ++**(int32_t **)arguments[0];
    return WEIR_OK;
}

static void a_launch_with_wrong_arguments_is_refused_when_prepared(weir_device *device)
{
    static const struct {
        size_t count;
        weir_type type;
        weir_status status;
    } cases[] = {{3, WEIR_S32, WEIR_OK},
                 {2, WEIR_S32, WEIR_INVALID_ARGUMENT},
                 {3, WEIR_S64, WEIR_INVALID_ARGUMENT}};
    NEED(device, WEIR_DEVICE_HAS_HOST_KERNELS);
    weir_kernel *kernel;
    CHECK_OK(weir_kernel_create_host(device, "count", count_block, &kernel));
    CHECK_OK(weir_kernel_declare_parameters(kernel, (const size_t[]){sizeof(void *), 4, 3}, 3));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rig r;
        rig_begin(&r, device);
        const weir_operand operands[] = {
            {rig_array(&r, WEIR_ROLE_IN_OUT, 1, 1)},
            {.index = weir_index_convert(r.b, rig_parameter(&r, 9, 1), cases[i].type)},
            {.bytes = "abc", .size = 3}};
        const weir_call_options call = {sizeof call, "count", {kernel}, operands, cases[i].count};
        weir_builder_launch(r.b, &call);
        CHECK_EQUAL(weir_plan_prepare(rig_plan(&r), device, NULL, &r.executable), cases[i].status);
        if (r.executable) {
            rig_run(&r);
            CHECK_EQUAL(rig_read(&r, 0, 0), rig_word(0, 0) + 1);
        }
        rig_end(&r);
    }
    weir_kernel_release(kernel);
}

static weir_status refuse_block(const weir_block *block, void *const *arguments)
{
    (void)block, (void)arguments;
    return weir_error_set(WEIR_CANCELLED, 0, "a block ran");
}

static weir_status bind_without_grid(void *kernel, const weir_hlo_instruction *instruction,
                                     weir_hlo_binding *binding)
{
    (void)instruction;
    binding->target.kernel = kernel;
    return WEIR_OK;
}

static void a_bound_grid_of_zero_launches_nothing_for_empty_arrays(weir_device *device)
{
    static const char *const texts[] = {"e { x = f32[0] parameter(0) y = f32[0] tanh(x) }",
                                        "e { x = f32[1] parameter(0) y = f32[1] tanh(x) }"};
    NEED(device, WEIR_DEVICE_HAS_HOST_KERNELS);
    weir_kernel *kernel;
    CHECK_OK(weir_kernel_create_host(device, "refuse", refuse_block, &kernel));
    const weir_lower_options options = {sizeof options, bind_without_grid, kernel};
    for (size_t elements = 0; elements < 2; elements++) {
        weir_hlo_module *module;
        rig r;
        rig_begin(&r, device);
        rig_array(&r, WEIR_ROLE_INPUT, 1, 1);
        rig_array(&r, WEIR_ROLE_OUTPUT, 1, 1);
        weir_plan_release(rig_plan(&r)); /* Only its buffers are wanted. */
        CHECK_OK(weir_hlo_read(texts[elements], strlen(texts[elements]), NULL, &module));
        CHECK_OK(weir_hlo_lower(module, &options, &r.plan));
        rig_prepare(&r, 0);
        CHECK_OK(weir_stream_run(r.stream, r.executable, &r.run));
        CHECK_EQUAL(weir_stream_synchronize(r.stream), elements == 0 ? WEIR_OK : WEIR_CANCELLED);
        weir_hlo_module_release(module);
        rig_end(&r);
    }
    weir_kernel_release(kernel);
}

int main(void)
{
    RUN_ON_DEVICES(an_operand_that_is_only_read_is_read_only);
    RUN_ON_DEVICES(a_call_cannot_change_a_constant_for_later_runs);
    RUN_ON_DEVICES(a_call_that_writes_a_part_keeps_what_the_plan_wrote_before);
    RUN_ON_DEVICES(a_launch_with_wrong_arguments_is_refused_when_prepared);
    RUN_ON_DEVICES(a_bound_grid_of_zero_launches_nothing_for_empty_arrays);
    return tap_finish();
}
