/* The state of a module that is being read, and the steps that read its parts. */
#ifndef WEIR_HLO_READ_READER_H
#define WEIR_HLO_READ_READER_H

#include "hal/base/map.h"
#include "hal/base/memory.h"
#include "hal/hlo/module.h"
#include "hal/hlo/scanner.h"

/* The computation that is being read. */
typedef struct wr_read_scope {
    weir_hlo_computation *computation;
    WR_ARRAY(const weir_hlo_instruction *) instructions;
    wr_map names; /* To positions in `instructions`. */
} wr_read_scope;

/* A call, whose callee may be written further down. */
typedef struct wr_call {
    const weir_hlo_computation **result; /* Among the caller's callees. */
    const weir_hlo_instruction *caller;
    wr_word name;
    const weir_hlo_computation *callee; /* Known at once if it is written in place. */
    bool is_second;                     /* It follows the caller's other callees. */
} wr_call;

typedef struct wr_known_shape {
    wr_word text;
    const weir_hlo_shape *shape;
} wr_known_shape;

typedef WR_ARRAY(weir_hlo_computation *) wr_computation_list;

typedef struct wr_reader {
    wr_scanner in;
    weir_hlo_module *module;
    wr_arena *arena;

    const char *counted;     /* Lines have been counted up to here, */
    uint32_t line;           /* which is on this one. */
    uint32_t error_line;     /* Where a failure is, if not at the scanner. */
    bool marks_roots;        /* Some instruction is marked ROOT. */
    uint32_t nesting;        /* Of instructions and computations within instructions. */
    uint64_t implied_leaves; /* In the tuples whose shapes were left out. */

    wr_computation_list written;
    wr_computation_list hidden;
    wr_map computation_names; /* To positions in `written`. */
    wr_map shape_hashes;      /* To positions in `shapes`. */
    WR_ARRAY(const weir_hlo_shape *) shapes;
    WR_ARRAY(wr_call) calls;
    wr_known_shape known_shapes[256]; /* Recent ones, by the hash of their text. */

    /* Stacks for lists whose length is not known until their end. */
    WR_ARRAY(const weir_hlo_shape *) open_parts;
    WR_ARRAY(const weir_hlo_instruction *) open_operands;
    WR_ARRAY(weir_hlo_attribute) open_attributes;
    WR_ARRAY(wr_call) open_calls;

    /* The values of two of the module's attributes, which are read once the entry is known. */
    wr_scanner entry_layout;
    wr_scanner aliases;
} wr_reader;

/* As wr_fail(), for a cause that lies on another line than the scanner. */
#define wr_read_fail_at(reader, line, status, ...)                                                 \
    ((reader)->error_line = (line), wr_fail((status), __VA_ARGS__))

/* Moves the items from `base` up off a stack and into the arena. NULL if memory ran out. */
#define WR_READ_POP(reader, stack, base)                                                           \
    wr_read_pop((reader), (stack)->items, &(stack)->count, (base), sizeof *(stack)->items)

/* module.c */
void *wr_read_pop(wr_reader *reader, const void *items, size_t *count, size_t base, size_t size);
uint32_t wr_read_line(wr_reader *reader);

/* source.c */
/* Finds the text in a file's bytes. If it had to be converted, the caller frees `*out_copy`. */
weir_status wr_source_open(const void *bytes, size_t size, wr_scanner *out_text, char **out_copy);
/* Fails if the bytes are a format that is mistaken for HLO text, and says how to get that. */
weir_status wr_source_check_format(wr_scanner text);

/* shape.c */

weir_status wr_read_shape(wr_reader *reader, const weir_hlo_shape **out_shape);

/* The module's own copy of a shape. */
weir_status wr_read_intern(wr_reader *reader, const weir_hlo_shape *shape,
                           const weir_hlo_shape **out_shape);
/* Takes the open parts from `base` up, and makes their tuple. */
weir_status wr_read_close_tuple(wr_reader *reader, size_t base, const weir_hlo_shape **out_shape);

/* infer.c */
weir_status wr_read_infer_shape(wr_reader *reader, weir_hlo_instruction *instruction);

/* computation.c */
weir_status wr_read_computation(wr_reader *reader);
/* A list of instructions in braces. An empty name is made up. */
weir_status wr_read_body(wr_reader *reader, wr_word name, weir_hlo_computation **out_computation);
/* Moves what a short form such as fusion-start does into a hidden computation. */
weir_status wr_read_wrap_async(wr_reader *reader, weir_hlo_instruction *start);
const weir_hlo_instruction *wr_read_find_instruction(const wr_read_scope *scope, wr_word name);
weir_status wr_read_add_instruction(wr_reader *reader, wr_read_scope *scope,
                                    weir_hlo_instruction *instruction);

/* instruction.c */
weir_status wr_read_instruction(wr_reader *reader, wr_read_scope *scope);
weir_status wr_read_reference(wr_reader *reader, wr_read_scope *scope,
                              const weir_hlo_instruction **out_instruction);
typedef weir_status (*wr_item_reader)(wr_reader *, wr_read_scope *, const weir_hlo_instruction **);
/* A list of instructions between two brackets. `*count` starts at 0. */
weir_status wr_read_list(wr_reader *reader, wr_read_scope *scope, const char *brackets,
                         wr_item_reader read_item, const weir_hlo_instruction *const **out_items,
                         uint32_t *count);

/* attributes.c */
weir_status wr_read_attribute(wr_reader *reader, wr_word *out_name, wr_word *out_value);
weir_status wr_read_attributes(wr_reader *reader, wr_read_scope *scope,
                               weir_hlo_instruction *instruction);

/* calls.c */
const weir_hlo_computation *wr_read_find_computation(const wr_reader *reader, wr_word name);
/* Resolves every call, and refuses cycles and chains that are too long. */
weir_status wr_read_link(wr_reader *reader);

/* entry.c */
/* Settles the layouts and aliases of the entry's parameters and result. */
weir_status wr_read_entry(wr_reader *reader);

#endif
