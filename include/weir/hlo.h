/** weir_hlo - modules in XLA's HLO text, and XLA's numbering of their streams
 *
 * The reader accepts what XLA prints, before or after optimisation. Opcodes and attributes that it
 * does not know are kept as text. Like XLA's parser it checks a module's structure, and leaves it
 * to lowering to check that shapes suit their opcodes.
 *
 * A module never changes, so any number of threads may walk it. Computations, instructions and
 * shapes, and the strings and arrays that describe them, belong to the module and last as long as
 * it does. Names have no `%`. No call here blocks or touches a device.
 *
 * Guide: hlo.md. Examples: demo.c.
 */
#ifndef WEIR_HLO_H
#define WEIR_HLO_H

#include <weir/view.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A module that has been read. */
typedef struct weir_hlo_module weir_hlo_module;

/** A list of instructions with parameters and a root. */
typedef struct weir_hlo_computation weir_hlo_computation;

/** One operation of a computation. */
typedef struct weir_hlo_instruction weir_hlo_instruction;

/** The type of a value, with its layout. Equal shapes of one module are the same pointer. */
typedef struct weir_hlo_shape weir_hlo_shape;

/** The streams that XLA gives a module's instructions. */
typedef struct weir_hlo_streams weir_hlo_streams;

/** The size of a dimension that is written `?`. */
#define WEIR_HLO_UNBOUNDED (-1)

/** What a shape describes. */
typedef enum weir_hlo_shape_kind {
    WEIR_HLO_ARRAY = 0,
    WEIR_HLO_TUPLE = 1,
    WEIR_HLO_TOKEN = 2,
    WEIR_HLO_OPAQUE = 3
} weir_hlo_shape_kind;

/** A module's description. */
typedef struct weir_hlo_module_info {
    size_t struct_size;
    const char *name;
    const weir_hlo_computation *entry;
    const weir_hlo_computation *const *computations; /**< As written. */
    size_t computation_count;
    /** One for each of the entry's parameters, laid out as the module's caller has them. */
    const weir_hlo_shape *const *parameter_shapes;
    const weir_hlo_shape *result_shape; /**< Laid out as the module's caller gets it. */
} weir_hlo_module_info;

/** A computation's description. */
typedef struct weir_hlo_computation_info {
    size_t struct_size;
    const char *name;
    const weir_hlo_instruction *root;
    const weir_hlo_instruction *const *instructions; /**< As written: operands before users. */
    size_t instruction_count;
    const weir_hlo_instruction *const *parameters; /**< By number. */
    size_t parameter_count;
} weir_hlo_computation_info;

/** An instruction's `name=value`, with the value as it was written. */
typedef struct weir_hlo_attribute {
    const char *name;
    const char *value;
} weir_hlo_attribute;

/** An instruction's description. A short form such as `fusion-start` is given as the opcode
 * "async-start" with one callee, whose root is the fusion. The module does not list that callee. */
typedef struct weir_hlo_instruction_info {
    size_t struct_size;
    const char *name;
    const char *opcode; /**< Such as "dynamic-slice". */
    const weir_hlo_shape *shape;
    const weir_hlo_computation *computation; /**< The one that holds it. */
    size_t index;                            /**< Its position in that computation. */
    size_t line;
    const weir_hlo_instruction *const *operands;
    size_t operand_count;
    const weir_hlo_instruction *const *control_predecessors;
    size_t control_predecessor_count;
    /** In XLA's order: a while's body before its condition, a true branch before the false. */
    const weir_hlo_computation *const *callees;
    size_t callee_count;
    const weir_hlo_attribute *attributes;
    size_t attribute_count;
    int64_t parameter_number; /**< -1 unless it is a parameter. */
} weir_hlo_instruction_info;

/** A shape's description. Fields that do not apply to its kind are zero. */
typedef struct weir_hlo_shape_info {
    size_t struct_size;
    weir_hlo_shape_kind kind;
    weir_type type;
    size_t rank;
    const int64_t *dimensions;     /**< A dynamic one gives its bound, or WEIR_HLO_UNBOUNDED. */
    uint64_t dynamic_dimensions;   /**< Bit d is set if dimension d is dynamic. */
    const int64_t *minor_to_major; /**< Row-major if no layout was written. */
    uint32_t element_bits;         /**< The layout's E(n), or 0. */
    uint32_t memory_space;         /**< The layout's S(n), or 0; 5 is pinned host memory. */
    const char *tiling;            /**< The rest of the layout, such as "T(8,128)", or NULL. */
    const weir_hlo_shape *const *parts; /**< A tuple's. */
    size_t part_count;
    size_t leaf_count; /**< The arrays and tokens in a tuple, at any depth; else 1. */
} weir_hlo_shape_info;

/** Parses `size` bytes of HLO text, in UTF-8 or UTF-16, and gives the module, which the caller
 * releases. The text need not end in a NUL, and is not needed afterwards. It returns WEIR_MALFORMED
 * for a mistake in the text, with a message that begins with `file_name` (which may be NULL) and
 * the line. It returns WEIR_LIMIT_EXCEEDED beyond 4 GiB of text, rank 64, 64 levels of tuples, or
 * 256 levels of brackets or calls. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_read(const void *text, size_t size, const char *file_name,
                                   weir_hlo_module **out_module);

/** Adds a reference and returns `module`. */
WEIR_API weir_hlo_module *weir_hlo_module_retain(weir_hlo_module *module);

/** Drops a reference. */
WEIR_API void weir_hlo_module_release(weir_hlo_module *module);

/** Describes a module. The caller sets `out_info->struct_size`. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_module_describe(const weir_hlo_module *module,
                                              weir_hlo_module_info *out_info);

/** Describes a computation. The caller sets `out_info->struct_size`. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_computation_describe(const weir_hlo_computation *computation,
                                                   weir_hlo_computation_info *out_info);

/** Describes an instruction. The caller sets `out_info->struct_size`. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_instruction_describe(const weir_hlo_instruction *instruction,
                                                   weir_hlo_instruction_info *out_info);

/** Describes a shape. The caller sets `out_info->struct_size`. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_shape_describe(const weir_hlo_shape *shape,
                                             weir_hlo_shape_info *out_info);

/** Returns an attribute's value as it was written, such as "LT" for "direction"; NULL if there is
 * none of that name. */
WEIR_API const char *weir_hlo_attribute_text(const weir_hlo_instruction *instruction,
                                             const char *name);

/** Decodes an attribute that is an integer or a list of them in braces. "slice" gives start, limit
 * and stride for each dimension, and "padding" low, high and interior. It returns WEIR_NOT_FOUND if
 * it is absent, and WEIR_OUT_OF_RANGE if it has more than `capacity` integers. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_attribute_integers(const weir_hlo_instruction *instruction,
                                                 const char *name, size_t capacity,
                                                 int64_t *out_values, size_t *out_count);

/** Gives an attribute without its quotes and escapes, as a string that the caller frees with
 * weir_free(). With a `key`, it gives that entry of an attribute such as "frontend_attributes" or
 * "metadata". It returns WEIR_NOT_FOUND if either is absent. `out_size` may be NULL; a NUL follows
 * the bytes. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_attribute_string(const weir_hlo_instruction *instruction,
                                               const char *name, const char *key, char **out_string,
                                               size_t *out_size);

/** Gives the exact bits of a constant's elements, which the caller frees with weir_free(). `leaf`
 * is 0, or counts the arrays of a tuple depth first. Elements are in row-major order whatever the
 * layout, and take weir_type_size() bytes each, so one narrower than a byte has zeros above it. A
 * value that the text leaves out, as `{...}`, is an error. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_literal(const weir_hlo_instruction *constant, size_t leaf,
                                      void **out_bytes, size_t *out_size);

/** How streams are numbered. */
typedef struct weir_hlo_streams_options {
    size_t struct_size;
    uint64_t stream_count; /**< Asynchronous work takes streams 1 to this in turn. Default 4. */
} weir_hlo_streams_options;

/** Numbers streams as XLA's ExecutionStreamAssignment does. The entry is on stream 0, and
 * computations are visited breadth first. In each, the copy-starts and then the async-starts take
 * the next stream, except that an async-start with the frontend attribute `_xla_stream_annotation`
 * takes that one. A computation with several callers runs where the first to be visited puts it.
 * The result keeps the module alive, and never changes. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_streams_create(const weir_hlo_module *module,
                                             const weir_hlo_streams_options *options,
                                             weir_hlo_streams **out_streams);

/** Adds a reference and returns `streams`. */
WEIR_API weir_hlo_streams *weir_hlo_streams_retain(weir_hlo_streams *streams);

/** Drops a reference. */
WEIR_API void weir_hlo_streams_release(weir_hlo_streams *streams);

/** Returns whether an instruction has two streams: copy-start, and async-start, -update and -done
 * in any of their forms. XLA counts copy-done and the collectives' own pairs as synchronous. */
WEIR_API bool weir_hlo_is_async(const weir_hlo_instruction *instruction);

/** Gives the stream of a synchronous instruction. It returns WEIR_NOT_FOUND for one that the entry
 * does not reach, or reaches only inside a fusion, a reducer or the like, and for a copy-start. Any
 * other asynchronous instruction is an invalid argument. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_streams_get_sync(const weir_hlo_streams *streams,
                                               const weir_hlo_instruction *instruction,
                                               uint64_t *out_stream);

/** Gives the stream that starts an asynchronous instruction's work, and the one that does it.
 * It returns WEIR_NOT_FOUND as above. A synchronous instruction is an invalid argument. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_streams_get_async(const weir_hlo_streams *streams,
                                                const weir_hlo_instruction *instruction,
                                                uint64_t *out_source, uint64_t *out_destination);

#ifdef __cplusplus
}
#endif

#endif
