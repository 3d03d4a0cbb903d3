/** weir_lower - turning an HLO module into a plan, and binding the instructions that compute
 *
 * Lowering turns a module's data movement, control flow and integer arithmetic into thunks. weir
 * cannot run any other instruction itself, such as a dot, or a fusion that holds one. For each of
 * those it asks the caller's binder, a function that answers with a kernel to launch or a function
 * to call.
 *
 * The plan's first buffers are the arrays of the module's parameters, in order and with tuples
 * flattened. Then comes an output for each array of the result, unless input_output_alias puts that
 * array in a parameter. weir_plan_results() says which buffer holds each result. A buffer has the
 * layout that the module gives it, with at least one byte for each element. It is pinned memory if
 * the module puts it on the host. Tokens have no buffer.
 *
 * Guide: hlo.md. Examples: demo.c.
 */
#ifndef WEIR_LOWER_H
#define WEIR_LOWER_H

#include <weir/executable.h>
#include <weir/hlo.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The launch or foreign call that carries out an instruction. It is given the arrays of the
 * instruction's operands, which it only reads, and then the arrays of the result, all of which it
 * writes. Tuples are flattened. Each array is dense, in the layout and memory space of its shape. A
 * result shares no memory with an operand, unless the output_to_operand_aliasing of a custom call
 * says so. */
typedef struct weir_hlo_binding {
    size_t struct_size;
    const char *name; /**< What a saved plan knows it by. By default, the instruction's name. */
    /** The kernel or function. If it is left zero, weir_prepare_options.resolve finds it by `name`.
     * If the binder succeeds, the plan retains the kernel, and calls the target's `release` when
     * `user` is no longer needed. */
    weir_target target;
    const void *payload; /**< Saved with the plan, and shown to the resolver and the function. */
    size_t payload_size;
    uint64_t flags; /**< WEIR_CALL_* flags. */
    /** WEIR_THUNK_LAUNCH or WEIR_THUNK_FOREIGN_CALL. By default, a launch if there is a kernel. */
    weir_thunk_kind kind;
    /** Of a launch, whose arguments are the arrays' addresses. A zero means 1, except that nothing
     * is launched if `grid[0]` is 0 and one of the arrays is empty. */
    uint32_t grid[3];
    uint32_t block[3];     /**< Of a launch, as in weir_launch. */
    uint32_t cluster[3];   /**< Likewise. */
    uint32_t shared_bytes; /**< Likewise. */
    uint32_t reserved;     /**< Zero. */
} weir_hlo_binding;

/** A binder. It fills in `binding`, which is zero except for `struct_size`, or returns
 * WEIR_NOT_FOUND to decline. Any other failure ends the lowering. It is called on the thread that
 * lowers, and once for each caller of the instruction's computation. The name and the payload are
 * copied before it is called again. */
typedef weir_status (*weir_hlo_bind_fn)(void *user, const weir_hlo_instruction *instruction,
                                        weir_hlo_binding *binding);

/** How to lower a module. */
typedef struct weir_lower_options {
    size_t struct_size;
    weir_hlo_bind_fn bind; /**< Without it, an instruction that computes is an error. */
    void *user;            /**< Its first argument. */
    uint64_t stream_count; /**< For XLA's numbering of the thunks' streams. By default, 4. */
} weir_lower_options;

/** Gives the plan of a module, which the caller releases. The plan does not need the module. It
 * returns WEIR_MALFORMED if shapes or attributes are wrong, and WEIR_UNSUPPORTED if an instruction
 * computes and no binder takes it; the message names the file, line and instruction. `options` may
 * be NULL. It does not block, and several threads may lower one module at once. */
WEIR_NODISCARD
WEIR_API weir_status weir_hlo_lower(const weir_hlo_module *module,
                                    const weir_lower_options *options, weir_plan **out_plan);

/** What a binder library offers. Either function may be NULL. */
typedef struct weir_binder {
    size_t struct_size;
    weir_hlo_bind_fn bind;   /**< For weir_lower_options. */
    weir_resolve_fn resolve; /**< For calls with no target, and saved plans. */
    void *user;              /**< The first argument of all three. */
    weir_release_fn release; /**< Called last, when every run has finished. */
} weir_binder;

/** The symbol that `weir run --bind LIB.so` looks up, a weir_binder_open_fn. A change that would
 * break existing libraries gets a new number. */
#define WEIR_BINDER_SYMBOL "weir_binder_open_v1"

/** Fills in `binder`, which is zero except for `struct_size`. `device` is where the plan will run,
 * and stays open for as long as the binder is used. It is NULL if the plan will only be saved. */
typedef weir_status (*weir_binder_open_fn)(weir_device *device, weir_binder *binder);

/** The entry point. A binder library defines it; libweir does not. */
WEIR_NODISCARD
WEIR_API weir_status weir_binder_open_v1(weir_device *device, weir_binder *binder);

#ifdef __cplusplus
}
#endif

#endif
