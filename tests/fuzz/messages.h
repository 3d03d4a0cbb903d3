/* The Plan message of a saved plan, without its envelope: as bytes, and as structs to change. */
#ifndef WEIR_TESTS_FUZZ_MESSAGES_H
#define WEIR_TESTS_FUZZ_MESSAGES_H

#include "hal/plan/wire/schema.h"

#include <weir/plan.h>

/* Saves a plan, and gives its message. The caller frees the bytes. */
weir_status plan_to_message(const weir_plan *plan, void **out_bytes, size_t *out_size);

/* Loads a message, in an envelope with the right checksum. */
weir_status plan_from_message(const void *bytes, size_t size, weir_plan **out_plan);

typedef void (*visit_fn)(void *user, const wr_pb_schema *schema, void *message);

/* Shows `visit` a decoded message, and then each one within it. */
void visit_messages(const wr_pb_schema *schema, void *message, visit_fn visit, void *user);

#endif
