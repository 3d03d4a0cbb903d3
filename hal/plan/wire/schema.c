/* The field numbers of weir.proto. None may ever change. */
#include "hal/plan/wire/schema.h"

#include "hal/base/arithmetic.h"
#include "hal/plan/index/expression.h"

_Static_assert(WEIR_OPCODE_CONSTANT == 64 && WEIR_OPCODE_ITEM == 66 && WEIR_OPCODE_LOAD == 67 &&
                   WEIR_OPCODE_CONVERT == 68 && WEIR_OPCODE_SELECT == 69 &&
                   WR_OPCODE_PARAMETER == 80 && WR_OPCODE_COUNTER == 81 && WR_OPCODE_TABLE == 82,
               "saved plans hold these opcodes");

/* clang-format off */

/* A message: its name, the struct that holds it, and its fields. */
#define SCHEMA(name, type, ...)                                                                    \
    {name, sizeof(type), FIELDS(__VA_ARGS__), WR_COUNT(FIELDS(__VA_ARGS__))}
#define FIELDS(...) ((const wr_pb_field[]){__VA_ARGS__})

static const wr_pb_schema layout_schema = SCHEMA("LayoutProto", wr_pb_layout,
    {1, WR_PB_INTEGERS, offsetof(wr_pb_layout, minor_to_major)},
    {8, WR_PB_INTEGER, offsetof(wr_pb_layout, memory_space)});

static const wr_pb_schema shape_schema = SCHEMA("ShapeProto", wr_pb_shape,
    {2, WR_PB_INTEGER, offsetof(wr_pb_shape, element_type)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_shape, dimensions)},
    {5, WR_PB_MESSAGE, offsetof(wr_pb_shape, layout), &layout_schema});

static const wr_pb_schema allocation_slice_schema = SCHEMA(
    "BufferAllocationSliceProto", wr_pb_allocation_slice,
    {1, WR_PB_INTEGER, offsetof(wr_pb_allocation_slice, offset)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_allocation_slice, size)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_allocation_slice, allocation)});

static const wr_pb_schema shaped_slice_schema = SCHEMA("ShapedSliceProto", wr_pb_shaped_slice,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_shaped_slice, slice), &allocation_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_shaped_slice, shape), &shape_schema});

const wr_pb_schema wr_pb_offsets_schema = SCHEMA("Offsets", wr_pb_offsets,
    {1, WR_PB_INTEGER, offsetof(wr_pb_offsets, depends_on_loop)},
    {2, WR_PB_INTEGERS, offsetof(wr_pb_offsets, src)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_offsets, dst)});

static const wr_pb_schema copy_schema = SCHEMA("CopyThunkProto", wr_pb_copy,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_copy, source), &shaped_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_copy, destination), &shaped_slice_schema},
    {3, WR_PB_INTEGER, offsetof(wr_pb_copy, mem_size)});

static const wr_pb_schema dynamic_memcpy_schema = SCHEMA("DynamicMemcpyThunkProto", wr_pb_copy,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_copy, source), &shaped_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_copy, destination), &shaped_slice_schema},
    {3, WR_PB_INTEGER, offsetof(wr_pb_copy, mem_size)},
    {4, WR_PB_MESSAGE, offsetof(wr_pb_copy, offsets), &wr_pb_offsets_schema});

static const wr_pb_schema directed_copy_schema = SCHEMA(
    "DirectedCopyThunkProto", wr_pb_directed_copy,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_directed_copy, copy), &copy_schema});

static const wr_pb_schema memzero_schema = SCHEMA("MemzeroThunkProto", wr_pb_memzero,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_memzero, destination), &shaped_slice_schema});

static const wr_pb_schema memset32_schema = SCHEMA("Memset32BitValueThunkProto", wr_pb_memset32,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_memset32, destination), &allocation_slice_schema},
    {2, WR_PB_INTEGER, offsetof(wr_pb_memset32, value)});

static const wr_pb_schema sequence_schema = SCHEMA("SequentialThunkProto", wr_pb_sequence,
    {1, WR_PB_MESSAGES, offsetof(wr_pb_sequence, thunks), &wr_pb_thunk_schema});

static const wr_pb_schema while_schema = SCHEMA("WhileThunkProto", wr_pb_while,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_while, condition_result), &allocation_slice_schema},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_while, condition), &sequence_schema},
    {3, WR_PB_MESSAGE, offsetof(wr_pb_while, body), &sequence_schema},
    {4, WR_PB_OPTIONAL, offsetof(wr_pb_while, trip_count)});

static const wr_pb_schema xla_conditional_schema = SCHEMA(
    "ConditionalThunkProto", wr_pb_xla_conditional,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_xla_conditional, branch_index), &shaped_slice_schema},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_xla_conditional, branches), &sequence_schema});

static const wr_pb_schema thunk_info_schema = SCHEMA("ThunkInfoProto", wr_pb_thunk_info,
    {1, WR_PB_BYTES, offsetof(wr_pb_thunk_info, annotation)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_thunk_info, stream)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_thunk_info, id)},
    {1000, WR_PB_INTEGER, offsetof(wr_pb_thunk_info, pinned)});

static const wr_pb_schema move_schema = SCHEMA("Move", wr_pb_move,
    {1, WR_PB_INTEGER, offsetof(wr_pb_move, dst)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_move, src)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_move, value)},
    {4, WR_PB_BYTES, offsetof(wr_pb_move, pattern)},
    {5, WR_PB_INTEGER, offsetof(wr_pb_move, item)},
    {6, WR_PB_INTEGER, offsetof(wr_pb_move, when)},
    {7, WR_PB_INTEGER, offsetof(wr_pb_move, unique)},
    {8, WR_PB_INTEGER, offsetof(wr_pb_move, dst_array)},
    {9, WR_PB_INTEGER, offsetof(wr_pb_move, src_array)});

static const wr_pb_schema loop_schema = SCHEMA("Loop", wr_pb_loop,
    {1, WR_PB_INTEGER, offsetof(wr_pb_loop, trip_count)},
    {2, WR_PB_MESSAGE, offsetof(wr_pb_loop, condition), &sequence_schema},
    {3, WR_PB_INTEGER, offsetof(wr_pb_loop, test)},
    {4, WR_PB_MESSAGE, offsetof(wr_pb_loop, body), &sequence_schema});

static const wr_pb_schema conditional_schema = SCHEMA("Conditional", wr_pb_conditional,
    {1, WR_PB_INTEGER, offsetof(wr_pb_conditional, selector)},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_conditional, branches), &sequence_schema});

static const wr_pb_schema operand_schema = SCHEMA("Call.Operand", wr_pb_operand,
    {1, WR_PB_INTEGER, offsetof(wr_pb_operand, slice)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_operand, access)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_operand, index)},
    {4, WR_PB_BYTES, offsetof(wr_pb_operand, data)});

static const wr_pb_schema call_schema = SCHEMA("Call", wr_pb_call,
    {1, WR_PB_BYTES, offsetof(wr_pb_call, name)},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_call, operands), &operand_schema},
    {3, WR_PB_BYTES, offsetof(wr_pb_call, payload)},
    {4, WR_PB_INTEGER, offsetof(wr_pb_call, independent)},
    {5, WR_PB_INTEGERS, offsetof(wr_pb_call, grid)},
    {6, WR_PB_INTEGERS, offsetof(wr_pb_call, block)},
    {7, WR_PB_INTEGERS, offsetof(wr_pb_call, cluster)},
    {8, WR_PB_INTEGER, offsetof(wr_pb_call, shared_bytes)});

static const wr_pb_schema async_done_schema = SCHEMA("AsyncDone", wr_pb_async_done,
    {1, WR_PB_INTEGER, offsetof(wr_pb_async_done, start)});

const wr_pb_schema wr_pb_thunk_schema = SCHEMA("ThunkProto", wr_pb_thunk,
    {1, WR_PB_MESSAGE, offsetof(wr_pb_thunk, info), &thunk_info_schema},
    {WR_PB_SEQUENTIAL_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &sequence_schema},
    {WR_PB_COPY_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &copy_schema},
    {WR_PB_DEVICE_TO_HOST_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &directed_copy_schema},
    {WR_PB_HOST_TO_DEVICE_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &directed_copy_schema},
    {WR_PB_CONDITIONAL_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &xla_conditional_schema},
    {WR_PB_WHILE_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &while_schema},
    {WR_PB_DEVICE_TO_DEVICE_THUNK, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &directed_copy_schema},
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
    {WR_PB_ASYNC_DONE, WR_PB_CHOICE, offsetof(wr_pb_thunk, impl), &async_done_schema});

static const wr_pb_schema index_schema = SCHEMA("Index", wr_pb_index,
    {1, WR_PB_INTEGER, offsetof(wr_pb_index, opcode)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_index, type)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_index, operands)},
    {4, WR_PB_INTEGER, offsetof(wr_pb_index, value)});

static const wr_pb_schema term_schema = SCHEMA("Slice.Term", wr_pb_term,
    {1, WR_PB_INTEGER, offsetof(wr_pb_term, index)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_term, limit)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_term, stride)});

static const wr_pb_schema slice_schema = SCHEMA("Slice", wr_pb_slice,
    {1, WR_PB_INTEGER, offsetof(wr_pb_slice, buffer)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_slice, type)},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_slice, shape)},
    {4, WR_PB_INTEGERS, offsetof(wr_pb_slice, strides)},
    {5, WR_PB_INTEGER, offsetof(wr_pb_slice, offset)},
    {6, WR_PB_MESSAGES, offsetof(wr_pb_slice, terms), &term_schema});

static const wr_pb_schema definition_schema = SCHEMA("Definition", wr_pb_definition,
    {WR_PB_INDEX, WR_PB_CHOICE, offsetof(wr_pb_definition, kind), &index_schema},
    {WR_PB_SLICE, WR_PB_CHOICE, offsetof(wr_pb_definition, kind), &slice_schema});

static const wr_pb_schema table_schema = SCHEMA("Table", wr_pb_table,
    {1, WR_PB_INTEGERS, offsetof(wr_pb_table, entries)});

static const wr_pb_schema parameter_schema = SCHEMA("Parameter", wr_pb_parameter,
    {1, WR_PB_BYTES, offsetof(wr_pb_parameter, name)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_parameter, min)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_parameter, max)});

static const wr_pb_schema buffer_schema = SCHEMA("Buffer", wr_pb_buffer,
    {1, WR_PB_BYTES, offsetof(wr_pb_buffer, name)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_buffer, role)},
    {3, WR_PB_MESSAGE, offsetof(wr_pb_buffer, shape), &shape_schema},
    {4, WR_PB_INTEGER, offsetof(wr_pb_buffer, may_overlap)},
    {5, WR_PB_BYTES, offsetof(wr_pb_buffer, data)});

const wr_pb_schema wr_pb_plan_schema = SCHEMA("Plan", wr_pb_plan,
    {1, WR_PB_MESSAGES, offsetof(wr_pb_plan, buffers), &buffer_schema},
    {2, WR_PB_MESSAGES, offsetof(wr_pb_plan, parameters), &parameter_schema},
    {3, WR_PB_INTEGERS, offsetof(wr_pb_plan, results)},
    {4, WR_PB_MESSAGES, offsetof(wr_pb_plan, tables), &table_schema},
    {5, WR_PB_MESSAGES, offsetof(wr_pb_plan, definitions), &definition_schema},
    {6, WR_PB_MESSAGE, offsetof(wr_pb_plan, thunks), &sequence_schema});

const wr_pb_schema wr_pb_saved_plan_schema = SCHEMA("SavedPlan", wr_pb_saved_plan,
    {1, WR_PB_BYTES, offsetof(wr_pb_saved_plan, magic)},
    {2, WR_PB_INTEGER, offsetof(wr_pb_saved_plan, version)},
    {3, WR_PB_INTEGER, offsetof(wr_pb_saved_plan, checksum)},
    {4, WR_PB_BYTES, offsetof(wr_pb_saved_plan, plan)});
