/*
 * What DLPack does not cover of a PyTorch tensor: its storage, its version counter and its
 * allocator. weir._owners has the same for other libraries; this is in C because each copy of a
 * small tensor pays for it.
 */
#ifndef WEIR_PYTHON_PYTORCH_H
#define WEIR_PYTHON_PYTORCH_H

#include "bindings/python/convert.h"

/* Two references, or two NULLs. PyTorch's capsule keeps only the tensor, whose storage can be
 * replaced, so it is the storage that keeps the bytes. */
typedef struct wp_torch_tensor {
    PyObject *tensor;
    PyObject *storage;
} wp_torch_tensor;

/* Where a storage is now. */
typedef struct wp_storage_range {
    size_t address;
    size_t size;
} wp_storage_range;

/* The module weir._pytorch, once wp_torch_open() has found PyTorch. */
extern PyObject *wp_pytorch;

bool wp_torch_prepare(void);

/* False until wp_torch_open() has found PyTorch. */
bool wp_torch_is_tensor(PyObject *object);

/* Fills in both if `object` is PyTorch's, and leaves them zero if not. Fails if it has no storage.
 */
bool wp_torch_open(PyObject *object, wp_torch_tensor *out_tensor, wp_storage_range *out_range);

wp_torch_tensor wp_torch_retain(wp_torch_tensor tensor);
void wp_torch_release(wp_torch_tensor tensor);

/* Fails if the bytes are not the tensor's values, because PyTorch conjugates or negates lazily. */
bool wp_torch_require_values(wp_torch_tensor tensor, weir_type type);

bool wp_torch_find_storage(wp_torch_tensor tensor, wp_storage_range *out_range);

/* Raises BufferError unless the bytes of an import lie where its storage is now. */
bool wp_torch_require_within(const weir_buffer *buffer, wp_storage_range storage);

/* Replaces the tensor by one that shares its version counter, but not its autograd graph. */
bool wp_torch_detach(wp_torch_tensor *tensor);

/* Tells whether PyTorch has used a GPU, without which it has no pinned tensors. */
bool wp_torch_may_have_pinned(bool *out_may);

/* Raises the version counters of a tuple of tensors, as autograd needs. */
bool wp_torch_note_writes(PyObject *tensors);

/* Three ways to keep a resize from freeing bytes that are in use; see weir._pytorch. */
PyObject *wp_torch_hold_bytes(wp_torch_tensor tensor);
bool wp_torch_forbid_resizing(wp_torch_tensor tensor);
bool wp_torch_record_stream(wp_torch_tensor tensor, PyObject *stream);

/* Has PyTorch, if it can, keep the memory from reuse until the work that its current stream has at
 * the time of the free is done. `native` is that stream, on the GPU of this `index`. */
bool wp_torch_free_in_order(wp_torch_tensor tensor, int32_t index, void *native, bool *out_can);

#endif
