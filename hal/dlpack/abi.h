/*
 * The parts of DLPack's binary interface that weir uses, declared here because distributions ship
 * too old a dlpack.h, or none. tests/dlpack/abi.c checks them against the real header.
 */
#ifndef WEIR_DLPACK_ABI_H
#define WEIR_DLPACK_ABI_H

#include <weir/dlpack.h>

enum {
    WR_DL_MAJOR = 1,
    WR_DL_MINOR = 3
};

enum {
    WR_DL_CPU = 1
};

enum {
    WR_DL_INT = 0,
    WR_DL_UINT = 1,
    WR_DL_FLOAT = 2,
    WR_DL_BFLOAT = 4,
    WR_DL_COMPLEX = 5,
    WR_DL_BOOL = 6,
    WR_DL_F8E3M4 = 7,
    WR_DL_F8E4M3 = 8,
    WR_DL_F8E4M3B11FNUZ = 9,
    WR_DL_F8E4M3FN = 10,
    WR_DL_F8E4M3FNUZ = 11,
    WR_DL_F8E5M2 = 12,
    WR_DL_F8E5M2FNUZ = 13,
    WR_DL_F8E8M0FNU = 14,
    WR_DL_F6E2M3FN = 15,
    WR_DL_F6E3M2FN = 16,
    WR_DL_F4E2M1FN = 17
};

enum {
    WR_DL_READ_ONLY = 1 << 0,
    WR_DL_COPIED = 1 << 1,
    WR_DL_PADDED = 1 << 2 /* Each element narrower than a byte takes a whole one. */
};

typedef struct wr_dl_tensor {
    void *data;
    weir_dlpack_device device;
    int32_t rank;
    weir_dlpack_type type;
    int64_t *shape;
    int64_t *strides; /* In elements. NULL is row-major. */
    uint64_t byte_offset;
} wr_dl_tensor;

typedef struct wr_dl_legacy {
    wr_dl_tensor tensor;
    void *context;
    void (*deleter)(struct wr_dl_legacy *self);
} wr_dl_legacy;

/* Only the fields up to the deleter are the same in every major version. */
typedef struct wr_dl_versioned {
    weir_dlpack_version version;
    void *context;
    void (*deleter)(struct wr_dl_versioned *self);
    uint64_t flags;
    wr_dl_tensor tensor;
} wr_dl_versioned;

#endif
