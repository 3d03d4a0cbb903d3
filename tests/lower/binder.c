/*
 * A binder library for the tests: an interpreter of f32 arithmetic that works on any device. It
 * turns an instruction into a short program, which is the call's payload, so saved plans work too.
 * A call copies its operands to pinned memory, runs the program in a callback, and copies back.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const weir_status tried = (call);                                                          \
        if (tried != WEIR_OK)                                                                      \
            return tried;                                                                          \
    } while (0)

enum {
    MAX_AXES = 6,
    MAX_NODES = 64,
    RESULT = 2 /* Among a node's strides, after those of its operands. */
};

typedef enum operation {
    PARAMETER,
    CONSTANT,
    COPY,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MAXIMUM,
    NEGATE,
    EXPONENTIAL,
    TANH,
    SINE,
    COSINE,
    OPERATION_COUNT
} operation;

static const char *const opcodes[OPERATION_COUNT] = {
    "parameter", "constant", "copy",        "add",  "subtract", "multiply", "divide",
    "maximum",   "negate",   "exponential", "tanh", "sine",     "cosine"};

/* At each point of a grid: result = combine(result, apply(operands)). Strides count elements. */
typedef struct node {
    operation apply;
    operation combine; /* COPY takes the new value. */
    float initial;
    uint32_t parameter;
    uint32_t operands[2];
    size_t count; /* Of the result's elements. */
    size_t rank;
    size_t extents[MAX_AXES];
    size_t strides[3][MAX_AXES];
} node;

typedef struct program {
    size_t count;
    size_t root;
    node nodes[MAX_NODES];
} program;

static weir_hlo_instruction_info describe(const weir_hlo_instruction *instruction)
{
    weir_hlo_instruction_info info = {.struct_size = sizeof info};
    (void)weir_hlo_instruction_describe(instruction, &info);
    return info;
}

static weir_hlo_computation_info callee_of(const weir_hlo_instruction_info *instruction)
{
    weir_hlo_computation_info info = {.struct_size = sizeof info};
    (void)weir_hlo_computation_describe(instruction->callees[0], &info);
    return info;
}

typedef struct array {
    size_t rank;
    size_t count;
    size_t extents[MAX_AXES];
    size_t strides[MAX_AXES];
} array;

static weir_status read_array(const weir_hlo_instruction *instruction, array *out)
{
    weir_hlo_shape_info shape = {.struct_size = sizeof shape};
    TRY(weir_hlo_shape_describe(describe(instruction).shape, &shape));
    if (shape.type != WEIR_F32 || shape.rank >= MAX_AXES)
        return WEIR_NOT_FOUND;
    *out = (array){shape.rank, 1};
    for (size_t i = 0; i < shape.rank; i++) {
        const int64_t axis = shape.minor_to_major[i];
        out->extents[axis] = (size_t)shape.dimensions[axis];
        out->strides[axis] = out->count;
        out->count *= out->extents[axis];
    }
    return WEIR_OK;
}

typedef struct axis_list {
    size_t count;
    int64_t items[MAX_AXES];
} axis_list;

static axis_list read_axes(const weir_hlo_instruction *instruction, const char *name)
{
    axis_list list = {0};
    (void)weir_hlo_attribute_integers(instruction, name, MAX_AXES, list.items, &list.count);
    return list;
}

static bool lists(const axis_list *list, size_t axis)
{
    for (size_t i = 0; i < list->count; i++)
        if ((size_t)list->items[i] == axis)
            return true;
    return false;
}

static weir_status find_operation(const char *opcode, operation *out)
{
    for (*out = PARAMETER; *out < OPERATION_COUNT; ++*out)
        if (strcmp(opcodes[*out], opcode) == 0)
            return WEIR_OK;
    return WEIR_NOT_FOUND;
}

static weir_status read_scalar(const weir_hlo_instruction *constant, float *out)
{
    void *bytes;
    size_t size;
    TRY(weir_hlo_literal(constant, 0, &bytes, &size));
    if (size == sizeof *out)
        memcpy(out, bytes, size);
    weir_free(bytes);
    return size == sizeof *out ? WEIR_OK : WEIR_NOT_FOUND;
}

/* The axes of an operand that are not summed over are the result's next ones. */
static void keep_axes(node *n, size_t side, const array *operand, const axis_list *summed,
                      size_t *kept)
{
    for (size_t axis = 0; axis < operand->rank; axis++)
        if (!lists(summed, axis))
            n->strides[side][(*kept)++] = operand->strides[axis];
    for (size_t i = 0; i < summed->count; i++) {
        const size_t axis = n->rank - summed->count + i;
        n->extents[axis] = operand->extents[summed->items[i]];
        n->strides[side][axis] = operand->strides[summed->items[i]];
    }
}

static weir_status compile_sum(const weir_hlo_instruction *instruction, const array *operands,
                               node *n)
{
    const weir_hlo_instruction_info info = describe(instruction);
    const bool is_dot = info.callee_count == 0;
    const axis_list summed[2] = {
        read_axes(instruction, is_dot ? "lhs_contracting_dims" : "dimensions"),
        read_axes(instruction, "rhs_contracting_dims")};
    n->rank += summed[0].count;
    if (n->rank > MAX_AXES || read_axes(instruction, "lhs_batch_dims").count > 0)
        return WEIR_NOT_FOUND;
    size_t kept = 0;
    keep_axes(n, 0, &operands[0], &summed[0], &kept);
    if (is_dot) {
        keep_axes(n, 1, &operands[1], &summed[1], &kept);
        n->apply = MULTIPLY;
        n->combine = ADD;
        return WEIR_OK;
    }
    TRY(find_operation(describe(callee_of(&info).root).opcode, &n->combine));
    return read_scalar(info.operands[1], &n->initial);
}

/* The caller says which nodes the operands are. */
static weir_status compile(const weir_hlo_instruction *instruction, node *n)
{
    const weir_hlo_instruction_info info = describe(instruction);
    const axis_list axes = read_axes(instruction, "dimensions");
    array result;
    array operands[2] = {0};
    TRY(info.operand_count > 2 ? WEIR_NOT_FOUND : read_array(instruction, &result));
    for (size_t i = 0; i < info.operand_count; i++)
        TRY(read_array(info.operands[i], &operands[i]));
    *n = (node){COPY, COPY, .parameter = (uint32_t)info.parameter_number, .count = result.count,
                .rank = result.rank};
    memcpy(n->extents, result.extents, sizeof n->extents);
    memcpy(n->strides[RESULT], result.strides, sizeof result.strides);

    if (strcmp(info.opcode, "dot") == 0 || strcmp(info.opcode, "reduce") == 0)
        return compile_sum(instruction, operands, n);
    if (strcmp(info.opcode, "bitcast") == 0) {
        memcpy(n->strides[0], result.strides, sizeof result.strides);
    } else if (strcmp(info.opcode, "broadcast") == 0) {
        for (size_t i = 0; i < axes.count; i++)
            n->strides[0][axes.items[i]] = operands[0].strides[i];
    } else {
        TRY(find_operation(info.opcode, &n->apply));
        for (size_t i = 0; i < 2; i++)
            memcpy(n->strides[i], operands[i].strides, sizeof result.strides);
    }
    return n->apply == CONSTANT ? read_scalar(instruction, &n->initial) : WEIR_OK;
}

static weir_status compile_fusion(const weir_hlo_computation_info *fused, program *p)
{
    if (fused->instruction_count > MAX_NODES)
        return WEIR_NOT_FOUND;
    for (p->count = 0; p->count < fused->instruction_count; p->count++) {
        const weir_hlo_instruction_info info = describe(fused->instructions[p->count]);
        TRY(compile(fused->instructions[p->count], &p->nodes[p->count]));
        for (size_t i = 0; i < info.operand_count; i++)
            p->nodes[p->count].operands[i] = (uint32_t)describe(info.operands[i]).index;
    }
    p->root = describe(fused->root).index;
    return WEIR_OK;
}

static weir_status compile_alone(const weir_hlo_instruction *instruction, size_t operand_count,
                                 program *p)
{
    TRY(compile(instruction, &p->nodes[0]));
    for (uint32_t i = 0; i < operand_count; i++)
        p->nodes[1 + i] = (node){PARAMETER, .parameter = i};
    p->nodes[0].operands[0] = 1;
    p->nodes[0].operands[1] = (uint32_t)operand_count;
    p->count = 1 + operand_count;
    p->root = 0;
    return WEIR_OK;
}

static weir_status bind_instruction(void *user, const weir_hlo_instruction *instruction,
                                    weir_hlo_binding *binding)
{
    (void)user;
    static _Thread_local program p;
    const weir_hlo_instruction_info info = describe(instruction);
    if (strcmp(info.opcode, "fusion") == 0) {
        const weir_hlo_computation_info fused = callee_of(&info);
        TRY(compile_fusion(&fused, &p));
    } else {
        TRY(compile_alone(instruction, info.operand_count, &p));
    }
    binding->name = "interpret";
    binding->payload = &p;
    binding->payload_size = offsetof(program, nodes) + p.count * sizeof(node);
    binding->flags = WEIR_CALL_INDEPENDENT;
    return WEIR_OK;
}

/* As a GPU rounds the factors of a dot, by default: to 10 bits of mantissa, ties away from 0. */
static float to_tf32(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits + 0x1000) & ~UINT32_C(0x1fff);
    memcpy(&x, &bits, sizeof bits);
    return x;
}

/* It works in doubles, so that the rounded result hardly depends on the C library. */
static double apply(operation op, double x, double y)
{
    const double results[OPERATION_COUNT] = {[COPY] = x, x + y,  x - y,   x * y,  x / y, fmax(x, y),
                                             -x,         exp(x), tanh(x), sin(x), cos(x)};
    return results[op];
}

static void run_node(const node *n, float *const *values, float *result)
{
    size_t points = n->apply != CONSTANT;
    for (size_t axis = 0; axis < n->rank; axis++)
        points *= n->extents[axis];
    for (size_t i = 0; i < n->count; i++)
        result[i] = n->initial;
    double sum = 0; /* The points of one element follow each other. */
    for (size_t point = 0, previous = 0; point < points; point++) {
        size_t at[3] = {0};
        for (size_t axis = n->rank, rest = point; axis-- > 0; rest /= n->extents[axis])
            for (size_t i = 0; i < 3; i++)
                at[i] += rest % n->extents[axis] * n->strides[i][axis];
        const float x = values[n->operands[0]][at[0]];
        const float y = n->apply >= ADD && n->apply <= MAXIMUM ? values[n->operands[1]][at[1]] : 0;
        const bool is_dot = n->apply == MULTIPLY && n->combine == ADD;
        const double term = is_dot ? (double)to_tf32(x) * (double)to_tf32(y)
                                   : apply(n->apply, (double)x, (double)y);
        sum =
            apply(n->combine, term, point > 0 && at[RESULT] == previous ? sum : (double)n->initial);
        result[at[RESULT]] = (float)sum;
        previous = at[RESULT];
    }
}

/* One call, with the values of all its nodes in one pinned buffer. */
typedef struct job {
    program program;
    weir_buffer *staging;
    float *values[MAX_NODES];
} job;

static weir_status run_job(void *user)
{
    const job *j = user;
    for (size_t i = 0; i < j->program.count; i++)
        if (j->program.nodes[i].apply != PARAMETER)
            run_node(&j->program.nodes[i], j->values, j->values[i]);
    return WEIR_OK;
}

static void free_job(void *user)
{
    job *j = user;
    weir_buffer_release(j->staging);
    free(j);
}

static size_t bytes_of(const weir_view *view)
{
    size_t size = view->element_size;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        size *= (size_t)view->shape[axis];
    return size;
}

/* Gives where in the staging buffer the result will be. */
static weir_status stage(const weir_call *call, job *j, size_t *out_result)
{
    size_t offsets[MAX_NODES + 1] = {0};
    const node *nodes = j->program.nodes;
    for (size_t i = 0; i < j->program.count; i++)
        offsets[i + 1] = offsets[i] + (nodes[i].apply == PARAMETER
                                           ? bytes_of(&call->operands[nodes[i].parameter].view)
                                           : nodes[i].count * sizeof(float));
    TRY(weir_buffer_allocate(weir_stream_device(call->stream), WEIR_MEMORY_PINNED,
                             offsets[j->program.count], &j->staging));
    for (size_t i = 0; i < j->program.count; i++) {
        j->values[i] = (float *)weir_buffer_host_address(j->staging) + offsets[i] / sizeof(float);
        if (nodes[i].apply != PARAMETER)
            continue;
        const weir_view *view = &call->operands[nodes[i].parameter].view;
        TRY(weir_stream_copy(call->stream, j->staging, offsets[i], view->buffer, view->offset,
                             bytes_of(view)));
    }
    *out_result = offsets[j->program.root];
    return WEIR_OK;
}

static weir_status interpret(void *user, const weir_call *call)
{
    (void)user;
    job *j = calloc(1, sizeof *j);
    if (!j)
        return weir_error_set(WEIR_OUT_OF_MEMORY, 0, "no memory for a job");
    memcpy(&j->program, call->payload, call->payload_size);
    size_t offset = 0;
    weir_status status = stage(call, j, &offset);
    weir_buffer *staging = j->staging ? weir_buffer_retain(j->staging) : NULL;
    if (status == WEIR_OK)
        status = weir_stream_add_callback(call->stream, run_job, j, free_job);
    const weir_view *result = &call->operands[call->operand_count - 1].view;
    if (status == WEIR_OK)
        status = weir_stream_copy(call->stream, result->buffer, result->offset, staging, offset,
                                  bytes_of(result));
    else
        free_job(j);
    weir_buffer_release(staging);
    return status;
}

static weir_status resolve(void *user, weir_device *device, weir_thunk_kind kind, const char *name,
                           const void *payload, size_t payload_size, weir_target *out_target)
{
    (void)user;
    (void)device;
    (void)payload;
    if (kind != WEIR_THUNK_FOREIGN_CALL || strcmp(name, "interpret") != 0 ||
        payload_size > sizeof(program))
        return weir_error_set(WEIR_NOT_FOUND, 0, "the test binder only interprets");
    *out_target = (weir_target){.function = interpret};
    return WEIR_OK;
}

weir_status weir_binder_open_v1(weir_device *device, weir_binder *binder)
{
    (void)device;
    binder->bind = bind_instruction;
    binder->resolve = resolve;
    return WEIR_OK;
}
