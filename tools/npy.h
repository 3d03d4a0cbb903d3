/* NumPy's .npy format, versions 1 to 3, on bytes in memory. */
#ifndef WEIR_TOOLS_NPY_H
#define WEIR_TOOLS_NPY_H

#include <weir/view.h>

enum {
    NPY_MAX_HEADER = 1 << 16,      /* That we read. NumPy's own limit is 10,000. */
    NPY_MAX_WRITTEN_HEADER = 1024, /* That we write. */
};

typedef struct npy_header {
    weir_shape shape; /* Its type is invalid for those that NumPy saves as plain bytes. */
    size_t element_size;
    bool big_endian;
    bool fortran_order;
    size_t data_offset;
    size_t data_size;
} npy_header;

/* Parses the start of a file: all of it, or at least NPY_MAX_HEADER bytes. */
weir_status npy_read_header(const void *bytes, size_t size, npy_header *out_header);

/* Whether the file holds an array of this type and these sizes. */
bool npy_holds(const npy_header *header, const weir_shape *shape);

/* Checks the size of the whole file, and makes its elements little-endian in place. */
weir_status npy_read_data(const npy_header *header, void *bytes, size_t size);

/* Writes what numpy.save() puts before the elements of a C-order array, and returns its size. */
size_t npy_write_header(const weir_shape *shape, char out[NPY_MAX_WRITTEN_HEADER]);

typedef struct shape_text {
    char text[32 + WEIR_MAX_RANK * 21];
} shape_text;

/* For messages: "f32[8,16]". A shape of no type has `element_size` plain bytes: "void16[8]". */
shape_text format_shape(const weir_shape *shape, size_t element_size);

#endif
