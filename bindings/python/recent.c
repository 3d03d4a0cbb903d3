#include "bindings/python/recent.h"

#include <weir/debug.h>

enum {
    RECENT_IMPORT_BITS = 12 /* A batch may list all the weights of a model, twice over. */
};

typedef struct recent_import {
    const char *address;
    weir_dlpack_type type;
    weir_tensor *handle;
} recent_import;

static recent_import recent_imports[1 << RECENT_IMPORT_BITS];

static bool describes(const wp_tensor *tensor, const wp_dl_tensor *wanted)
{
    const weir_tensor_info *info = &tensor->info;
    const size_t size = info->shape.rank * sizeof(int64_t);
    if (info->device.type != wanted->device.type || info->device.id != wanted->device.id ||
        (int32_t)info->shape.rank != wanted->rank)
        return false;
    return size == 0 ||
           (wanted->strides && memcmp(info->shape.dimensions, wanted->shape, size) == 0 &&
            memcmp(info->strides, wanted->strides, size) == 0);
}

/* The race checker learns from the end of an import that the memory may be another tensor's now. */
static bool is_checked(const wp_tensor *tensor)
{
    return weir_device_is_checked(weir_buffer_device(tensor->info.view.buffer));
}

wp_tensor *wp_import_without_deleter(struct DLManagedTensorVersioned *managed)
{
    const wp_dl_tensor *wanted = &managed->tensor;
    recent_import made = {(char *)wanted->data + wanted->byte_offset, wanted->type};
    const uint64_t hash = (uintptr_t)made.address * UINT64_C(0x9E3779B97F4A7C15);
    recent_import *recent = &recent_imports[hash >> (64 - RECENT_IMPORT_BITS)];
    if (recent->handle && managed->flags == 0 && recent->address == made.address &&
        memcmp(&recent->type, &made.type, sizeof made.type) == 0) {
        wp_tensor *known = wp_tensor_from_handle(weir_tensor_retain(recent->handle));
        if (!known || (describes(known, wanted) && !is_checked(known)))
            return known;
        Py_DECREF((PyObject *)known);
    }
    const weir_status status =
        weir_tensor_import((weir_dlpack){.versioned = managed}, NULL, &made.handle);
    if (status != WEIR_OK) {
        wp_raise(status, "from_exchange");
        return NULL;
    }
    wp_tensor *tensor = wp_tensor_from_handle(made.handle);
    if (tensor && managed->flags == 0 && !is_checked(tensor)) {
        weir_tensor_release(recent->handle);
        weir_tensor_retain(made.handle);
        *recent = made;
    }
    return tensor;
}

void wp_recent_forget_after_fork(void)
{
    memset(recent_imports, 0, sizeof recent_imports);
}
