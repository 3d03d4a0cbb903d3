/*
 * Reusing imports. An import without a deleter only describes some device memory, so it can serve
 * any later tensor with that description. A framework's allocator gives the same addresses again
 * and again, and an import, which asks the driver, takes a good part of a small copy's time.
 */
#ifndef WEIR_PYTHON_RECENT_H
#define WEIR_PYTHON_RECENT_H

#include "bindings/python/dlpack.h"
#include "bindings/python/objects.h"

/* The struct has no deleter, and its device is open. So this cannot block, and keeps the GIL. */
wp_tensor *wp_import_without_deleter(struct DLManagedTensorVersioned *managed);

void wp_recent_forget_after_fork(void);

#endif
