#include "tests/fuzz/exercise.h"

#include "hal/base/arithmetic.h"
#include "hal/plan/plan.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/target.h"

#include <inttypes.h>
#include <weir/executable.h>

/* Beyond these, a plan is prepared but not run. */
enum {
    MOST_BYTES = 1 << 17,
    MOST_BUFFERS = 256,
    MOST_PARAMETERS = 16,
    MOST_ITEMS = 1 << 12, /* Of an indexed move, and blocks of a launch. */
    MOST_MOVED = 1 << 19, /* Bytes, by one thunk. */
    MOST_STEPS = 256
};

/* The bound buffers of one run. Each is an allocation of its exact size. */
typedef struct bindings {
    weir_buffer *buffers[MOST_BUFFERS];
    size_t count;
} bindings;

static void check_saving(const weir_plan *plan)
{
    void *bytes;
    size_t size;
    weir_plan *loaded;
    CHECK_OK(plan_to_message(plan, &bytes, &size));
    CHECK_OK(plan_from_message(bytes, size, &loaded));
    CHECK(loaded->buffers.count == plan->buffers.count);
    weir_plan_release(loaded);
    free(bytes);
}

static void withdraw_promises(void *user, const wr_pb_schema *schema, void *message)
{
    (void)user;
    if (strcmp(schema->name, "Move") == 0)
        ((wr_pb_move *)message)->unique = false;
    if (strstr(schema->name, "Operand") && ((wr_pb_operand *)message)->access == WEIR_WRITE)
        ((wr_pb_operand *)message)->access = WEIR_READ_WRITE;
}

static void clear_first(wr_arena *arena, wr_pb_messages *thunks, size_t buffer, int64_t size)
{
    struct clearing {
        wr_pb_thunk thunk;
        wr_pb_memzero zero;
        wr_pb_shaped_slice shaped;
        wr_pb_allocation_slice slice;
        wr_pb_shape shape;
    } *made = wr_pb_append_message(arena, thunks, sizeof *made);
    CHECK(made);
    *made = (struct clearing){{.impl = {WR_PB_MEMZERO_THUNK, &made->zero}},
                              {&made->shaped},
                              {&made->slice, &made->shape},
                              {0, size, (int64_t)buffer},
                              {WEIR_U8}};
    CHECK_OK(wr_pb_append_integer(arena, &made->shape.dimensions, size));
    memmove(thunks->items + 1, thunks->items, (thunks->count - 1) * sizeof *thunks->items);
    thunks->items[0] = made;
}

/* A copy whose result is defined for any inputs, even if its calls do nothing. */
static weir_plan *settle(const weir_plan *plan)
{
    wr_arena arena = {0};
    wr_pb_sequence root = {0};
    wr_pb_plan message = {.thunks = &root};
    void *original;
    void *changed;
    size_t size;
    weir_plan *settled;
    CHECK_OK(plan_to_message(plan, &original, &size));
    CHECK_OK(wr_pb_decode(&wr_pb_plan_schema, original, size, &arena, &message));
    visit_messages(&wr_pb_plan_schema, &message, withdraw_promises, NULL);
    for (size_t i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.items[i].role == WEIR_ROLE_SCRATCH)
            clear_first(&arena, &root.thunks, i, plan->buffers.items[i].size);
    CHECK_OK(wr_pb_encode(&wr_pb_plan_schema, &message, &changed, &size));
    CHECK_OK(plan_from_message(changed, size, &settled));
    free(changed);
    free(original);
    wr_arena_free(&arena);
    return settled;
}

static double most(const weir_plan *plan, wr_index index)
{
    return index ? (double)wr_index_node(&plan->indices, index)->range.high + 1 : 1;
}

/* Whether no one thunk can take long. Loops are bounded as they run. */
static bool has_small_thunks(const weir_thunk *thunk)
{
    const weir_plan *plan = thunk->plan;
    double items = 1;
    double size = 0;
    if (wr_thunk_is_move(thunk)) {
        items = most(plan, thunk->move.item);
        size = (double)wr_slice_size(wr_plan_slice(plan, thunk->move.dst));
    }
    for (size_t axis = 0; thunk->kind == WEIR_THUNK_LAUNCH && axis < 3; axis++)
        items *= most(plan, thunk->call->grid[axis].id);
    bool small = items <= MOST_ITEMS && items * size <= MOST_MOVED;
    for (size_t i = 0; small && i < thunk->child_count; i++)
        small = has_small_thunks(thunk->children[i]);
    return small;
}

static bool is_small(const weir_plan *plan)
{
    double size = 0;
    for (size_t i = 0; i < plan->buffers.count; i++)
        size += (double)plan->buffers.items[i].size;
    return size <= MOST_BYTES && plan->buffers.count <= MOST_BUFFERS &&
           plan->parameters.count <= MOST_PARAMETERS && has_small_thunks(plan->root);
}

static weir_status do_block(const weir_block *block, void *const *arguments)
{
    (void)block;
    (void)arguments;
    return WEIR_OK;
}

/* Does nothing, but is shown only slices that lie within their buffers. */
static weir_status do_call(void *user, const weir_call *call)
{
    (void)user;
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_view *view = &call->operands[i].view;
        wr_span span;
        if (view->buffer &&
            !(wr_strided_span((int64_t)view->offset, view->element_size, view->rank, view->shape,
                              view->strides, &span) &&
              (span.first == span.end ||
               (span.first >= 0 && (size_t)span.end <= weir_buffer_size(view->buffer)))))
            return weir_error_set(WEIR_INTERNAL, 0, "an operand leaves its buffer");
    }
    return WEIR_OK;
}

static weir_status resolve(void *kernel, weir_device *device, weir_thunk_kind kind,
                           const char *name, const void *payload, size_t payload_size,
                           weir_target *out_target)
{
    (void)device;
    (void)name;
    (void)payload;
    (void)payload_size;
    *out_target = kind == WEIR_THUNK_LAUNCH ? (weir_target){kernel} : (weir_target){NULL, do_call};
    return WEIR_OK;
}

/* NULL if weir refuses. */
static weir_executable *prepare(weir_plan *plan, uint64_t flags)
{
    weir_device *device = weir_stream_device(host_stream());
    weir_kernel *kernel;
    weir_executable *executable = NULL;
    CHECK_OK(weir_kernel_create_host(device, "nothing", do_block, &kernel));
    const weir_prepare_options options = {sizeof options, flags, resolve, kernel};
    accepted(weir_plan_prepare(plan, device, &options, &executable));
    weir_kernel_release(kernel);
    return executable;
}

static void explain(const weir_executable *executable, weir_explain_format format)
{
    weir_executable_info info = {.struct_size = sizeof info};
    char *text;
    CHECK_OK(weir_executable_describe(executable, &info));
    CHECK_OK(weir_executable_explain(executable, format, &text));
    weir_free(text);
}

/* Integers are mostly small, to make good indices. */
static void fill(rng *random, weir_type type, uint8_t *bytes, size_t size)
{
    const size_t width = weir_type_size(type);
    rng_fill(random, bytes, size);
    for (size_t at = 0; type <= WEIR_U64 && at < size; at += width) {
        const int64_t value = type == WEIR_PRED ? rng_below(random, 2) : rng_between(random, -1, 8);
        if (type == WEIR_PRED || rng_chance(random, 90))
            memcpy(bytes + at, &value, width);
    }
}

static void bind(const weir_plan *plan, bindings *out)
{
    rng random = {plan->buffers.count};
    out->count = 0;
    for (size_t i = 0; i < plan->buffers.count; i++) {
        const wr_plan_buffer *buffer = &plan->buffers.items[i];
        if (!wr_role_is_bound(buffer->role))
            continue;
        const size_t size = (size_t)buffer->size;
        const weir_wrap_options options = {sizeof options, 0, free, wr_allocate(size, 1)};
        CHECK(options.user);
        fill(&random, wr_plan_slice(plan, buffer->whole)->type, options.user, size);
        CHECK_OK(weir_buffer_wrap(weir_stream_device(host_stream()), options.user, size, &options,
                                  &out->buffers[out->count++]));
    }
}

static void unbind(const bindings *bound)
{
    for (size_t i = 0; i < bound->count; i++)
        weir_buffer_release(bound->buffers[i]);
}

static weir_status limit_steps(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    return WR_MAX(done, total) > MOST_STEPS ? WEIR_CANCELLED : WEIR_OK;
}

/* Returns whether the run came to its end. */
static bool run(const weir_plan *plan, weir_executable *executable, weir_progress_fn progress,
                bindings *out)
{
    int64_t parameters[MOST_PARAMETERS];
    for (size_t i = 0; i < plan->parameters.count; i++) {
        const wr_range range =
            wr_index_node(&plan->indices, plan->parameters.items[i].index)->range;
        parameters[i] = WR_MIN(WR_MAX(5 - (int64_t)i, range.low), range.high);
    }
    bind(plan, out);
    const weir_run arguments = {sizeof arguments, out->buffers,           out->count,
                                parameters,       plan->parameters.count, .progress = progress};
    const bool enqueued = accepted(weir_stream_run(host_stream(), executable, &arguments));
    if (!enqueued && !progress)
        FAIL("it ran in order, but now: %s", weir_error_message());
    CHECK_OK(weir_stream_synchronize(host_stream()));
    return enqueued;
}

static void compare(weir_plan *plan, uint64_t flags, const bindings *expected)
{
    weir_executable *executable = prepare(plan, flags);
    bindings found;
    if (!executable)
        FAIL("it was prepared in order, but with flags %" PRIu64 ": %s", flags,
             weir_error_message());
    run(plan, executable, NULL, &found);
    for (size_t i = 0; i < found.count; i++) {
        const size_t size = weir_buffer_size(found.buffers[i]);
        if (size > 0 && memcmp(weir_buffer_host_address(found.buffers[i]),
                               weir_buffer_host_address(expected->buffers[i]), size) != 0)
            FAIL("with flags %" PRIu64 ", binding %zu is not what it is in order", flags, i);
    }
    unbind(&found);
    weir_executable_release(executable);
}

static void run_each_way(weir_plan *plan, bool defined)
{
    weir_plan *settled = settle(plan);
    weir_executable *in_order = prepare(settled, WEIR_PREPARE_IN_ORDER);
    bindings expected = {0};
    if (in_order && run(settled, in_order, limit_steps, &expected)) {
        compare(defined ? plan : settled, 0, &expected);
        compare(defined ? plan : settled, WEIR_PREPARE_NUMBERED_STREAMS, &expected);
    }
    unbind(&expected);
    weir_executable_release(in_order);
    weir_plan_release(settled);
    CHECK_OK(weir_device_drain(weir_stream_device(host_stream())));
}

void exercise(weir_plan *plan, bool defined)
{
    weir_thunk_use *uses;
    size_t count;
    check_saving(plan);
    CHECK_OK(weir_thunk_uses(plan->root, &uses, &count));
    weir_free(uses);
    weir_executable *executable = prepare(plan, 0);
    if (executable)
        explain(executable, plan->slices.count % 2 ? WEIR_EXPLAIN_TEXT : WEIR_EXPLAIN_DOT);
    weir_executable_release(executable);
    if (is_small(plan))
        run_each_way(plan, defined);
}
