/*
 * The element kernel, for many independent items of one element each, which a program places. To
 * run the program is then most of the work. So a thread takes each step for several items: it
 * decodes the step once, and their loads are in flight together.
 */
#ifndef WEIR_GPU_KERNELS_ELEMENTS_CUH
#define WEIR_GPU_KERNELS_ELEMENTS_CUH

#include "backends/gpu/kernels/items.cuh"
#include "backends/gpu/kernels/words.cuh"

/* A thread's items. Shared memory has a register of all the block's items, and then the next. */
struct item_group {
    const int64_t *scalars;
    const unsigned char *const *tables;
    int64_t *registers;
    int64_t first; /* As the program numbers them. */
    uint32_t last; /* Of the block's items, counted from `first`. It stands in for those beyond. */
};

WR_DEVICE int64_t &register_of(const item_group &group, uint32_t number, uint32_t k)
{
    return group.registers[number * WR_BLOCK_ELEMENTS + k * WR_ELEMENT_THREADS];
}

WR_DEVICE uint32_t place_in_block(uint32_t k)
{
    return k * WR_ELEMENT_THREADS + threadIdx.x;
}

WR_DEVICE int64_t result_of(const item_group &group, weir_index_instruction step, uint32_t k)
{
    return wr_step_result(step, group.scalars, group.tables,
                          group.first + least(place_in_block(k), group.last),
                          &register_of(group, 0, k), WR_BLOCK_ELEMENTS);
}

/* With a constant opcode, the compiler keeps only that case of the evaluator. */
template <uint8_t OPCODE>
WR_DEVICE void apply_as(const item_group &group, weir_index_instruction step)
{
    step.opcode = OPCODE;
    int64_t results[WR_THREAD_ELEMENTS];
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        results[k] = result_of(group, step, k);
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        register_of(group, step.result, k) = results[k];
}

/* False, with nothing done, if an integer is not aligned. */
template <typename T> WR_DEVICE bool load_as(const item_group &group, weir_index_instruction step)
{
    const unsigned char *addresses[WR_THREAD_ELEMENTS];
    uintptr_t bits = 0;
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++) {
        addresses[k] = group.tables[step.value] + register_of(group, step.a, k);
        bits |= (uintptr_t)addresses[k];
    }
    if (bits % sizeof(T) != 0)
        return false;
    T values[WR_THREAD_ELEMENTS];
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        values[k] = *(const T *)addresses[k];
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        register_of(group, step.result, k) = wr_wrap(values[k], 8 * sizeof(T), step.is_signed != 0);
    return true;
}

WR_DEVICE bool load_together(const item_group &group, weir_index_instruction step)
{
    if (step.bits == 32)
        return load_as<uint32_t>(group, step);
    if (step.bits == 8)
        return load_as<uint8_t>(group, step);
    if (step.bits == 16)
        return load_as<uint16_t>(group, step);
    return step.bits == 64 && load_as<uint64_t>(group, step);
}

/* clang-format off */
#define WR_COMMON_OPCODES(X)                                                                       \
    X(OPCODE_CONSTANT) X(OPCODE_SCALAR) X(OPCODE_ITEM) X(OPCODE_CONVERT) X(OPCODE_SELECT)          \
    X(OP_ADD) X(OP_SUBTRACT) X(OP_MULTIPLY) X(OP_DIVIDE) X(OP_REMAINDER)                           \
    X(OP_MINIMUM) X(OP_MAXIMUM) X(OP_NOT) X(OP_AND) X(OP_OR) X(OP_XOR)                             \
    X(OP_EQ) X(OP_NE) X(OP_LT) X(OP_LE) X(OP_GT) X(OP_GE)
/* clang-format on */

/* Takes a step for all the items together. False if it is of a rare kind. */
WR_DEVICE bool step_together(const item_group &group, weir_index_instruction step)
{
    switch (step.opcode) {
#define WR_APPLY(name)                                                                             \
    case WEIR_##name:                                                                              \
        apply_as<WEIR_##name>(group, step);                                                        \
        return true;
        WR_COMMON_OPCODES(WR_APPLY)
    case WEIR_OPCODE_LOAD:
        return load_together(group, step);
    default:
        return false;
    }
}

WR_DEVICE void run_program(const item_group &group, const weir_index_instruction *code,
                           uint32_t length)
{
    WR_NO_UNROLL
    for (uint32_t at = 0; at < length; at++) {
        const weir_index_instruction step = code[at];
        if (step_together(group, step))
            continue;
        WR_NO_UNROLL
        for (uint32_t k = 0; k < WR_THREAD_ELEMENTS; k++)
            register_of(group, step.result, k) = result_of(group, step, k);
    }
}

/* Gives one side's address of each item, to which the register of that number adds. */
WR_DEVICE void locate(const item_group &group, const weir_descriptor_side &side, uint8_t number,
                      uint64_t first, uint64_t (&addresses)[WR_THREAD_ELEMENTS])
{
    addresses[0] = side.address + (first + threadIdx.x) * side.item_stride;
    WR_UNROLL
    for (int k = 1; k < WR_THREAD_ELEMENTS; k++)
        addresses[k] = opaque(addresses[k - 1] + side.item_stride * WR_ELEMENT_THREADS);
    if (number == WEIR_DESCRIPTOR_NO_REGISTER)
        return;
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        addresses[k] += register_of(group, number, k);
}

template <int BYTES>
WR_DEVICE void write_elements(const wr_elements &job, const item_group &group, uint64_t first)
{
    const weir_descriptor_program &program = job.items.program;
    bool live[WR_THREAD_ELEMENTS];
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        live[k] = place_in_block(k) <= group.last &&
                  (program.when_register == WEIR_DESCRIPTOR_NO_REGISTER ||
                   register_of(group, program.when_register, k) != 0);

    uint64_t addresses[WR_THREAD_ELEMENTS];
    packet values[WR_THREAD_ELEMENTS];
    locate(group, job.items.src, program.src_register, first, addresses);
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        values[k] = packet_of(addresses[k]);
    if (job.copies) {
        WR_UNROLL
        for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
            if (live[k])
                values[k] = load_sized<BYTES>(addresses[k]);
    }
    locate(group, job.items.dst, program.dst_register, first, addresses);
    WR_UNROLL
    for (int k = 0; k < WR_THREAD_ELEMENTS; k++)
        if (live[k])
            store_sized<BYTES>(addresses[k], values[k]);
}

WR_DEVICE void move_elements(const wr_elements &job)
{
    const wr_items &items = job.items;
    const weir_descriptor_program &program = items.program;
    const uint64_t first = (uint64_t)blockIdx.x * WR_BLOCK_ELEMENTS;
    const item_group group = {
        entries<int64_t>(items, program.scalars),
        opaque(entries<const unsigned char *>(items, program.tables)),
        (int64_t *)shared_memory() + threadIdx.x, (int64_t)(program.first_item + first),
        opaque((uint32_t)least<uint64_t>(items.count - first, WR_BLOCK_ELEMENTS) - 1)};
    run_program(group, opaque(entries<weir_index_instruction>(items, program.code)),
                program.length);
    if (job.width == 4)
        write_elements<4>(job, group, first);
    else if (job.width == 8)
        write_elements<8>(job, group, first);
    else if (job.width == 2)
        write_elements<2>(job, group, first);
    else
        write_elements<1>(job, group, first);
}

#endif
