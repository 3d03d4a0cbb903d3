/* Decides where scratch and constants lie in the few allocations, or heaps, that hold them all. */
#ifndef WEIR_PLAN_STEPS_HEAP_H
#define WEIR_PLAN_STEPS_HEAP_H

#include "hal/plan/steps/step.h"

/* Numbers the steps, and sets `home`, `carried`, `born` and `dies` of each storage. */
weir_status wr_find_lifetimes(weir_executable *executable);

/* Gives each scratch its offset, so that those that are not alive together share memory. */
weir_status wr_pack_scratch(weir_executable *executable);

/* Puts storage at the end of its heap. */
weir_status wr_append_to_heap(weir_executable *executable, wr_plan_storage *storage);

/* Puts the constants and tables that are used on the device. */
weir_status wr_upload_constants(weir_executable *executable);

#endif
