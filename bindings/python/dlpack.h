/*
 * The parts of DLPack that the extension handles itself: its capsules, its C exchange table and the
 * outside of its structs. tests/python/abi.c checks them against the real header.
 */
#ifndef WEIR_PYTHON_DLPACK_H
#define WEIR_PYTHON_DLPACK_H

#include <weir/dlpack.h>

#define WP_DL_LEGACY_CAPSULE "dltensor"
#define WP_DL_VERSIONED_CAPSULE "dltensor_versioned"
#define WP_DL_USED(capsule) "used_" capsule
#define WP_DL_TABLE_CAPSULE "dlpack_exchange_api"

enum {
    WP_DL_CPU = 1,
    WP_DL_CUDA_HOST = 3,
    WP_DL_ROCM_HOST = 11
};

enum {
    WP_DL_READ_ONLY = 1 << 0,
    WP_DL_COPIED = 1 << 1
};

typedef struct wp_dl_tensor {
    void *data;
    weir_dlpack_device device;
    int32_t rank;
    weir_dlpack_type type;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
} wp_dl_tensor;

/* Nothing here includes the real header, so its tags are free. */
struct DLManagedTensor {
    wp_dl_tensor tensor;
    void *context;
    void (*deleter)(struct DLManagedTensor *self);
};

struct DLManagedTensorVersioned {
    weir_dlpack_version version;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    wp_dl_tensor tensor;
};

/* Its functions need the GIL, and return 0 or else raise. */
typedef struct wp_dl_table {
    weir_dlpack_version version;
    const struct wp_dl_table *previous; /* Of an older version. */
    void (*allocate)(void);
    int (*export_tensor)(void *object, struct DLManagedTensorVersioned **out_managed);
    void (*import_tensor)(void);
    void (*describe)(void);
    int (*current_stream)(int32_t device_type, int32_t device_id, void **out_stream);
} wp_dl_table;

static inline void wp_dl_delete(weir_dlpack managed)
{
    if (managed.versioned && managed.versioned->deleter)
        managed.versioned->deleter(managed.versioned);
    if (managed.legacy && managed.legacy->deleter)
        managed.legacy->deleter(managed.legacy);
}

#endif
