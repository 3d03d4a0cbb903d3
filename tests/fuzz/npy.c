/* The .npy reader. What it takes must have its bytes in order, and survive writing. */
#include "tools/npy.h"

#include "hal/base/memory.h"
#include "tests/fuzz/target.h"

static void check_elements(const npy_header *header, const uint8_t *file, const uint8_t *read)
{
    const bool is_complex = header->shape.type == WEIR_C64 || header->shape.type == WEIR_C128;
    const size_t width = header->big_endian ? header->element_size / (is_complex ? 2 : 1) : 1;
    for (size_t at = 0; at < header->data_size; at++)
        CHECK(read[at] == file[at - at % width + width - 1 - at % width]);
}

static void check_writing(const weir_shape *shape, size_t data_size)
{
    char text[NPY_MAX_WRITTEN_HEADER];
    npy_header again;
    const size_t size = npy_write_header(shape, text);
    CHECK_OK(npy_read_header(text, size, &again));
    CHECK(npy_holds(&again, shape));
    CHECK(again.data_offset == size && size % 64 == 0 && again.data_size == data_size);
}

static bool run(const uint8_t *bytes, size_t size)
{
    npy_header header;
    if (!accepted(npy_read_header(bytes, size, &header)))
        return false;
    CHECK(header.data_offset <= size);
    CHECK(strchr(format_shape(&header.shape, header.element_size).text, ']'));
    if (header.shape.type != WEIR_TYPE_INVALID)
        check_writing(&header.shape, header.data_size);

    uint8_t *file = wr_duplicate(bytes, size, 1);
    CHECK(file);
    const bool whole = accepted(npy_read_data(&header, file, size));
    CHECK(whole == (size - header.data_offset == header.data_size));
    if (whole)
        check_elements(&header, bytes + header.data_offset, file + header.data_offset);
    free(file);
    return whole;
}

/* Sets the header's length, which any insertion breaks, to end after the last newline. */
static size_t mutate(rng *random, uint8_t *bytes, size_t size, size_t capacity)
{
    enum {
        LENGTH_AT = 8,
        TEXT_AT = 10
    };
    (void)capacity;
    const uint8_t *newline = size > TEXT_AT ? memrchr(bytes + TEXT_AT, '\n', size - TEXT_AT) : NULL;
    if (!newline || rng_chance(random, 75))
        return 0;
    const size_t length = (size_t)(newline + 1 - bytes) - TEXT_AT;
    bytes[LENGTH_AT] = (uint8_t)length;
    bytes[LENGTH_AT + 1] = (uint8_t)(length >> 8);
    return size;
}

const target npy_target = {"npy", run, mutate};
