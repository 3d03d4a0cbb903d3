/* The field numbers of weir.proto. None may ever change. */
#include "hal/plan/wire/schema.h"

#include "hal/base/arithmetic.h"
#include "hal/plan/index/expression.h"

_Static_assert(WEIR_OPCODE_CONSTANT == 64 && WEIR_OPCODE_ITEM == 66 && WEIR_OPCODE_LOAD == 67 &&
                   WEIR_OPCODE_CONVERT == 68 && WEIR_OPCODE_SELECT == 69 &&
                   WR_OPCODE_PARAMETER == 80 && WR_OPCODE_COUNTER == 81 && WR_OPCODE_TABLE == 82,
               "saved plans hold these opcodes");

static const wr_pb_field layout_fields[] = {
    {1, WR_PB_INTEGERS, offsetof(wr_pb_layout, minor_to_major)},
    {8, WR_PB_INTEGER, offsetof(wr_pb_layout, memory_space)},
};
static const wr_pb_schema layout_schema = {"LayoutProto", sizeof(wr_pb_layout), layout_fields,
                                           WR_COUNT(layout_fields)};

static const wr_pb_field shape_fields[] = {
    {2, WR_PB_INTEGER, offsetof(wr_pb_shape, element_type)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_shape, dimensions)},
    {5, WR_PB_MESSAGE, offsetof(wr_pb_shape, layout), &layout_schema},
};
static const wr_pb_schema shape_schema = {"ShapeProto", sizeof(wr_pb_shape), shape_fields,
                                          WR_COUNT(shape_fields)};

static const wr_pb_field allocation_slice_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_allocation_slice, offset)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_allocation_slice, size)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_allocation_slice, allocation)},
};
static const wr_pb_schema allocation_slice_schema = {
    "BufferAllocationSliceProto", sizeof(wr_pb_allocation_slice), allocation_slice_fields,
    WR_COUNT(allocation_slice_fields)};

static const wr_pb_field shaped_slice_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_shaped_slice, slice), &allocation_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_shaped_slice, shape), &shape_schema},
};
static const wr_pb_schema shaped_slice_schema = {"ShapedSliceProto", sizeof(wr_pb_shaped_slice),
                                                 shaped_slice_fields,
                                                 WR_COUNT(shaped_slice_fields)};

static const wr_pb_field offsets_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_offsets, depends_on_loop)},
    {2, WR_PB_INTEGERS, offsetof(wr_pb_offsets, src)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_offsets, dst)},
};
const wr_pb_schema wr_pb_offsets_schema = {"Offsets", sizeof(wr_pb_offsets), offsets_fields,
                                           WR_COUNT(offsets_fields)};

static const wr_pb_field copy_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_copy, source), &shaped_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_copy, destination), &shaped_slice_schema},
    {3, WR_PB_INTEGER, offsetof(wr_pb_copy, mem_size)},
};
static const wr_pb_schema copy_schema = {"CopyThunkProto", sizeof(wr_pb_copy), copy_fields,
                                         WR_COUNT(copy_fields)};

static const wr_pb_field dynamic_memcpy_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_copy, source), &shaped_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_copy, destination), &shaped_slice_schema},
    {3, WR_PB_INTEGER, offsetof(wr_pb_copy, mem_size)},
    {4, WR_PB_MESSAGE, offsetof(wr_pb_copy, offsets), &wr_pb_offsets_schema},
};
static const wr_pb_schema dynamic_memcpy_schema = {"DynamicMemcpyThunkProto", sizeof(wr_pb_copy),
                                                   dynamic_memcpy_fields,
                                                   WR_COUNT(dynamic_memcpy_fields)};

static const wr_pb_field directed_copy_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_directed_copy, copy), &copy_schema},
};
static const wr_pb_schema directed_copy_schema = {"DirectedCopyThunkProto",
                                                  sizeof(wr_pb_directed_copy), directed_copy_fields,
                                                  WR_COUNT(directed_copy_fields)};

static const wr_pb_field memzero_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_memzero, destination), &shaped_slice_schema},
};
static const wr_pb_schema memzero_schema = {"MemzeroThunkProto", sizeof(wr_pb_memzero),
                                            memzero_fields, WR_COUNT(memzero_fields)};

static const wr_pb_field memset32_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_memset32, destination), &allocation_slice_schema},
    {2, WR_PB_INTEGER, offsetof(wr_pb_memset32, value)},
};
static const wr_pb_schema memset32_schema = {"Memset32BitValueThunkProto", sizeof(wr_pb_memset32),
                                             memset32_fields, WR_COUNT(memset32_fields)};

static const wr_pb_field sequence_fields[] = {
    {1, WR_PB_MESSAGES, offsetof(wr_pb_sequence, thunks), &wr_pb_thunk_schema},
};
static const wr_pb_schema sequence_schema = {"SequentialThunkProto", sizeof(wr_pb_sequence),
                                             sequence_fields, WR_COUNT(sequence_fields)};

static const wr_pb_field while_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_while, condition_result), &allocation_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_while, condition), &sequence_schema},
    {3, WR_PB_MESSAGE, offsetof(wr_pb_while, body), &sequence_schema},
    {4, WR_PB_OPTIONAL, offsetof(wr_pb_while, trip_count)},
};
static const wr_pb_schema while_schema = {"WhileThunkProto", sizeof(wr_pb_while), while_fields,
                                          WR_COUNT(while_fields)};

static const wr_pb_field xla_conditional_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_xla_conditional, branch_index), &shaped_slice_schema},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_xla_conditional, branches), &sequence_schema},
};
static const wr_pb_schema xla_conditional_schema = {
    "ConditionalThunkProto", sizeof(wr_pb_xla_conditional), xla_conditional_fields,
    WR_COUNT(xla_conditional_fields)};

static const wr_pb_field thunk_info_fields[] = {
    {1, WR_PB_BYTES, offsetof(wr_pb_thunk_info, annotation)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_thunk_info, stream)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_thunk_info, id)},
    {1000, WR_PB_INTEGER, offsetof(wr_pb_thunk_info, pinned)},
};
static const wr_pb_schema thunk_info_schema = {"ThunkInfoProto", sizeof(wr_pb_thunk_info),
                                               thunk_info_fields, WR_COUNT(thunk_info_fields)};

static const wr_pb_field move_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_move, dst)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_move, src)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_move, value)},
    {4, WR_PB_BYTES, offsetof(wr_pb_move, pattern)},
    {5, WR_PB_INTEGER, offsetof(wr_pb_move, item)},
    {6, WR_PB_INTEGER, offsetof(wr_pb_move, when)},
    {7, WR_PB_INTEGER, offsetof(wr_pb_move, unique)},
    {8, WR_PB_INTEGER, offsetof(wr_pb_move, dst_array)},
    {9, WR_PB_INTEGER, offsetof(wr_pb_move, src_array)},
};
static const wr_pb_schema move_schema = {"Move", sizeof(wr_pb_move), move_fields,
                                         WR_COUNT(move_fields)};

static const wr_pb_field loop_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_loop, trip_count)},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_loop, condition), &sequence_schema},
    {3, WR_PB_INTEGER, offsetof(wr_pb_loop, test)},
    {4, WR_PB_MESSAGE, offsetof(wr_pb_loop, body), &sequence_schema},
};
static const wr_pb_schema loop_schema = {"Loop", sizeof(wr_pb_loop), loop_fields,
                                         WR_COUNT(loop_fields)};

static const wr_pb_field conditional_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_conditional, selector)},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_conditional, branches), &sequence_schema},
};
static const wr_pb_schema conditional_schema = {"Conditional", sizeof(wr_pb_conditional),
                                                conditional_fields, WR_COUNT(conditional_fields)};

static const wr_pb_field operand_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_operand, slice)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_operand, access)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_operand, index)},
    {4, WR_PB_BYTES, offsetof(wr_pb_operand, data)},
};
static const wr_pb_schema operand_schema = {"Call.Operand", sizeof(wr_pb_operand), operand_fields,
                                            WR_COUNT(operand_fields)};

static const wr_pb_field call_fields[] = {
    {1, WR_PB_BYTES, offsetof(wr_pb_call, name)},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_call, operands), &operand_schema},
    {3, WR_PB_BYTES, offsetof(wr_pb_call, payload)},
    {4, WR_PB_INTEGER, offsetof(wr_pb_call, independent)},
    {5, WR_PB_INTEGERS, offsetof(wr_pb_call, grid)},
    {6, WR_PB_INTEGERS, offsetof(wr_pb_call, block)},
    {7, WR_PB_INTEGERS, offsetof(wr_pb_call, cluster)},
    {8, WR_PB_INTEGER, offsetof(wr_pb_call, shared_bytes)},
};
static const wr_pb_schema call_schema = {"Call", sizeof(wr_pb_call), call_fields,
                                         WR_COUNT(call_fields)};

static const wr_pb_field async_done_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_async_done, start)},
};
static const wr_pb_schema async_done_schema = {"AsyncDone", sizeof(wr_pb_async_done),
                                               async_done_fields, WR_COUNT(async_done_fields)};

static const wr_pb_field thunk_fields[] = {
    {1, WR_PB_MESSAGE, offsetof(wr_pb_thunk, info), &thunk_info_schema},
    {WR_PB_SEQUENTIAL_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &sequence_schema},
    {WR_PB_COPY_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &copy_schema},
    {WR_PB_DEVICE_TO_HOST_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &directed_copy_schema},
    {WR_PB_HOST_TO_DEVICE_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &directed_copy_schema},
    {WR_PB_CONDITIONAL_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &xla_conditional_schema},
    {WR_PB_WHILE_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &while_schema},
    {WR_PB_DEVICE_TO_DEVICE_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl),
     &directed_copy_schema},
    {WR_PB_MEMZERO_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &memzero_schema},
    {WR_PB_MEMSET32_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &memset32_schema},
    {WR_PB_DYNAMIC_MEMCPY_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &dynamic_memcpy_schema},
    {WR_PB_MOVE, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &move_schema},
    {WR_PB_LOOP, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &loop_schema},
    {WR_PB_CONDITIONAL, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &conditional_schema},
    {WR_PB_LAUNCH, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &call_schema},
    {WR_PB_FOREIGN_CALL, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &call_schema},
    {WR_PB_HOST_CALLBACK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &call_schema},
    {WR_PB_ASYNC_START, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &sequence_schema},
    {WR_PB_ASYNC_DONE, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &async_done_schema},
};
const wr_pb_schema wr_pb_thunk_schema = {"ThunkProto", sizeof(wr_pb_thunk), thunk_fields,
                                         WR_COUNT(thunk_fields)};

static const wr_pb_field index_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_index, opcode)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_index, type)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_index, operands)},
    {4, WR_PB_INTEGER, offsetof(wr_pb_index, value)},
};
static const wr_pb_schema index_schema = {"Index", sizeof(wr_pb_index), index_fields,
                                          WR_COUNT(index_fields)};

static const wr_pb_field term_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_term, index)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_term, limit)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_term, stride)},
};
static const wr_pb_schema term_schema = {"Slice.Term", sizeof(wr_pb_term), term_fields,
                                         WR_COUNT(term_fields)};

static const wr_pb_field slice_fields[] = {
    {1, WR_PB_INTEGER, offsetof(wr_pb_slice, buffer)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_slice, type)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_slice, shape)},
    {4, WR_PB_INTEGERS, offsetof(wr_pb_slice, strides)},
    {5, WR_PB_INTEGER, offsetof(wr_pb_slice, offset)},
    {6, WR_PB_MESSAGES, offsetof(wr_pb_slice, terms), &term_schema},
};
static const wr_pb_schema slice_schema = {"Slice", sizeof(wr_pb_slice), slice_fields,
                                          WR_COUNT(slice_fields)};

static const wr_pb_field definition_fields[] = {
    {WR_PB_INDEX, WR_PB_CHOICE, offsetof(wr_pb_definition, kind), &index_schema},
    {WR_PB_SLICE, WR_PB_CHOICE, offsetof(wr_pb_definition, kind), &slice_schema},
};
static const wr_pb_schema definition_schema = {"Definition", sizeof(wr_pb_definition),
                                               definition_fields, WR_COUNT(definition_fields)};

static const wr_pb_field table_fields[] = {
    {1, WR_PB_INTEGERS, offsetof(wr_pb_table, entries)},
};
static const wr_pb_schema table_schema = {"Table", sizeof(wr_pb_table), table_fields,
                                          WR_COUNT(table_fields)};

static const wr_pb_field parameter_fields[] = {
    {1, WR_PB_BYTES, offsetof(wr_pb_parameter, name)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_parameter, min)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_parameter, max)},
};
static const wr_pb_schema parameter_schema = {"Parameter", sizeof(wr_pb_parameter),
                                              parameter_fields, WR_COUNT(parameter_fields)};

static const wr_pb_field buffer_fields[] = {
    {1, WR_PB_BYTES, offsetof(wr_pb_buffer, name)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_buffer, role)},
    {3, WR_PB_MESSAGE, offsetof(wr_pb_buffer, shape), &shape_schema},
    {4, WR_PB_INTEGER, offsetof(wr_pb_buffer, may_overlap)},
    {5, WR_PB_BYTES, offsetof(wr_pb_buffer, data)},
};
static const wr_pb_schema buffer_schema = {"Buffer", sizeof(wr_pb_buffer), buffer_fields,
                                           WR_COUNT(buffer_fields)};

static const wr_pb_field plan_fields[] = {
    {1, WR_PB_MESSAGES, offsetof(wr_pb_plan, buffers), &buffer_schema},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_plan, parameters), &parameter_schema},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_plan, results)},
    {4, WR_PB_MESSAGES, offsetof(wr_pb_plan, tables), &table_schema},
    {5, WR_PB_MESSAGES, offsetof(wr_pb_plan, definitions), &definition_schema},
    {6, WR_PB_MESSAGE, offsetof(wr_pb_plan, thunks), &sequence_schema},
};
const wr_pb_schema wr_pb_plan_schema = {"Plan", sizeof(wr_pb_plan), plan_fields,
                                        WR_COUNT(plan_fields)};

static const wr_pb_field saved_plan_fields[] = {
    {1, WR_PB_BYTES, offsetof(wr_pb_saved_plan, magic)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_saved_plan, version)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_saved_plan, checksum)},
    {4, WR_PB_BYTES, offsetof(wr_pb_saved_plan, plan)},
};
const wr_pb_schema wr_pb_saved_plan_schema = {"SavedPlan", sizeof(wr_pb_saved_plan),
                                              saved_plan_fields, WR_COUNT(saved_plan_fields)};
