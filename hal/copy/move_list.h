/*
 * The copy engine as plans use it. A move list holds tasks that do not depend on each other, and
 * takes as few launches as the engine can manage, usually one. Its tasks are unbound: they name
 * memory by the number of a binding, and each enqueueing says which buffers those are. The caller
 * has checked every bound.
 */
#ifndef WEIR_COPY_MOVE_LIST_H
#define WEIR_COPY_MOVE_LIST_H

#include "hal/copy/task.h"

#include <weir/index_program.h>

/* Memory that a program loads from. Loads count from the start of the binding. */
typedef struct wr_program_table {
    uint32_t binding;
    wr_span reach; /* The bytes of the binding that may be read. */
    /* Unless it is empty, one enqueueing reads only this much, counted from a scalar's value. */
    wr_span window;
    int64_t window_scalar;
    bool may_be_written; /* By the task, which then has WR_MOVE_TABLES_OVERLAP or is serial. */
} wr_program_table;

/* What a task must read, for all its items, before it writes anything. */
enum {
    WR_MOVE_SOURCE_OVERLAPS = 1 << 0,
    WR_MOVE_TABLES_OVERLAP = 1 << 1
};

/* A task without buffers, whose addresses and reaches count from the start of their bindings. */
typedef struct wr_unbound_task {
    wr_task task;
    uint32_t dst_binding;
    uint32_t src_binding;
    unsigned flags;
    bool count_is_scalar; /* With a program: the move's count names the scalar that holds it. */
    const wr_program_table *tables; /* The task's `table_count` of them. */
} wr_unbound_task;

/* Adds an offset from a table to each item of a task, whose count, order and addresses are set.
 * Either table may be NULL. They are borrowed. */
void wr_task_set_offsets(wr_task *task, const int64_t *dst, const int64_t *src);

/* Or has a program compute them. The task's kind, and the program's three registers, are set. The
 * code is borrowed. */
void wr_task_set_program(wr_task *task, const weir_index_instruction *code, uint32_t length);

/* What one enqueueing of a list works on. */
typedef struct wr_move_arguments {
    const char *name; /* For traces and race reports. */
    const wr_binding *bindings;
    const int64_t *scalars;
    const weir_copy_options *options; /* As WR_READ_STRUCT() left them, or NULL. */
} wr_move_arguments;

/* Immutable: any number of threads may enqueue one at once. */
typedef struct wr_move_list wr_move_list;

/* Copies all that the tasks point to, and puts long tables and programs on the device. May block.
 */
weir_status wr_move_list_create(weir_device *device, const wr_unbound_task *tasks, size_t count,
                                wr_move_list **out_list);

/* Does not block, and is safe while its work is queued or captured. */
void wr_move_list_destroy(wr_move_list *moves);

/* The memory of a binding may be of any kind, and at any alignment. */
weir_status wr_move_list_enqueue(weir_stream *stream, const wr_move_list *moves,
                                 const wr_move_arguments *arguments);

#endif
