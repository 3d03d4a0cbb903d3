/*
 * DLPack import, export and import again. The bytes choose the fields of a struct, which points to
 * an allocation of exactly the bytes that it describes, or to memory that must not be touched if
 * those are too many. Every tensor that comes of it must have the same elements.
 */
#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/dlpack/abi.h"
#include "tests/fuzz/target.h"

#include <stdatomic.h>

enum {
    MOST_BITS = 1 << 19,
    MOST_ELEMENTS = 1 << 10,
    MOST_ROUND_TRIPS = 3
};

typedef struct choices {
    const uint8_t *bytes;
    size_t left;
} choices;

/* The producer. Its deleter frees all that it lent, so that a later use is caught. */
typedef struct lender {
    weir_dlpack managed;
    wr_dl_tensor *tensor;
    uint8_t *memory;
    atomic_int deletions;
} lender;

/* A tensor's elements in row-major order, with a byte for each bit. */
typedef WR_ARRAY(uint8_t) bit_list;

static uint8_t take(choices *in)
{
    if (in->left == 0)
        return 0;
    in->left--;
    return *in->bytes++;
}

/* Mostly `usual`, and now and then any byte. */
static int take_mostly(choices *in, int usual)
{
    return take(in) < 0xf8 ? usual : (int8_t)take(in);
}

/* Mostly from 0 to `bound` - 1, and now and then a power of two or near one, of either sign. */
static int64_t take_number(choices *in, unsigned bound)
{
    const uint8_t first = take(in);
    if (first < 0xf8)
        return first % bound;
    const uint64_t magnitude = (UINT64_C(1) << take(in) % 64) - (first & 1);
    return (int64_t)(first & 2 ? 0 - magnitude : magnitude);
}

static int64_t *take_numbers(choices *in, int32_t count, unsigned bound, uint64_t shift)
{
    int64_t *numbers = wr_allocate((size_t)WR_MAX(count, 0), sizeof *numbers);
    CHECK(numbers);
    for (int32_t i = 0; i < count; i++)
        numbers[i] = (int64_t)((uint64_t)take_number(in, bound) + shift);
    return numbers;
}

static wr_dl_tensor take_tensor(choices *in)
{
    static const uint8_t widths[] = {8, 16, 32, 64, 128, 4, 6, 2, 1};
    wr_dl_tensor tensor = {0};
    tensor.device.type = take_mostly(in, WR_DL_CPU);
    tensor.device.id = take_mostly(in, 0);
    tensor.type.code = take(in) % (WR_DL_F4E2M1FN + 2);
    tensor.type.bits = (uint8_t)take_mostly(in, widths[take(in) % WR_COUNT(widths)]);
    tensor.type.lanes = (uint16_t)((uint64_t)take_number(in, 3) + 1);
    tensor.rank = take_mostly(in, take(in) % 5);
    tensor.byte_offset = (uint64_t)take_number(in, 32);
    const int smallest = take_mostly(in, 1);
    if (take_mostly(in, true))
        tensor.shape = take_numbers(in, tensor.rank, 8, (uint64_t)smallest);
    if (take(in) % 4 != 0)
        tensor.strides = take_numbers(in, tensor.rank, 80, (uint64_t)-16);
    return tensor;
}

static int64_t element_bits(const wr_dl_tensor *tensor, uint64_t flags)
{
    const int64_t bits = (int64_t)tensor->type.bits * tensor->type.lanes;
    return flags & WR_DL_PADDED ? (bits + 7) / 8 * 8 : bits;
}

/* The elements, or -1 if they are no number or too many to compare. */
static int64_t count_elements(const wr_dl_tensor *tensor)
{
    int64_t count = tensor->rank < 0 || (tensor->rank > 0 && !tensor->shape) ? -1 : 1;
    for (int32_t axis = 0; count > 0 && axis < tensor->rank; axis++) {
        const int64_t extent = tensor->shape[axis];
        count = extent < 0 || extent > MOST_ELEMENTS / count ? -1 : count * extent;
    }
    return count;
}

/* Where an element begins, in bits from the first. False if that is too far. */
static bool locate(const wr_dl_tensor *tensor, int64_t bits, int64_t element, int64_t *out_bit)
{
    int64_t position = tensor->strides ? 0 : element;
    for (int32_t axis = tensor->rank; tensor->strides && axis-- > 0;) {
        int64_t step;
        if (!wr_multiply(element % tensor->shape[axis], tensor->strides[axis], &step) ||
            !wr_add(position, step, &position))
            return false;
        element /= tensor->shape[axis];
    }
    return wr_multiply(position, bits, out_bit) && wr_magnitude(*out_bit) <= MOST_BITS;
}

/* Gives the tensor random memory that ends where its elements do. False if they are too many. */
static bool back_with_memory(lender *from, uint64_t flags)
{
    wr_dl_tensor *tensor = from->tensor;
    const int64_t bits = element_bits(tensor, flags);
    const int64_t count = count_elements(tensor);
    int64_t low = 0;
    int64_t high = 0;
    bool small = count >= 0 && count * bits <= MOST_BITS / 32;
    for (int64_t i = 0, bit; small && i < count && (small = locate(tensor, bits, i, &bit)); i++) {
        low = WR_MIN(low, bit);
        high = WR_MAX(high, bit + bits);
    }
    const size_t before = small ? wr_divide_up((uint64_t)-low, 8) : 0;
    const size_t size = small ? before + wr_divide_up((uint64_t)high, 8) : 0;
    from->memory = wr_allocate(size, 1);
    CHECK(from->memory);
    rng_fill(&(rng){size}, from->memory, size);
    tensor->data = (void *)((uintptr_t)from->memory + before - tensor->byte_offset);
    return small;
}

static bit_list read_bits(const wr_dl_tensor *tensor, uint64_t flags)
{
    const uint8_t *first = (const uint8_t *)((uintptr_t)tensor->data + tensor->byte_offset);
    const int64_t bits = element_bits(tensor, flags);
    bit_list list = {0};
    for (int64_t i = 0, count = count_elements(tensor), start; i < count; i++) {
        CHECK(locate(tensor, bits, i, &start));
        for (int64_t bit = start; bit < start + bits; bit++)
            CHECK_OK(WR_APPEND(&list, first[bit >> 3] >> (bit & 7) & 1));
    }
    return list;
}

static void take_back(lender *from)
{
    if (atomic_fetch_add(&from->deletions, 1) > 0)
        return;
    free(from->memory);
    free(from->tensor->shape);
    free(from->tensor->strides);
    free(from->managed.legacy);
    free(from->managed.versioned);
}

static void delete_legacy(wr_dl_legacy *self)
{
    take_back(self->context);
}

static void delete_versioned(wr_dl_versioned *self)
{
    take_back(self->context);
}

/* Gives the tensor in either struct, and its flags. */
static wr_dl_tensor *open_managed(weir_dlpack managed, uint64_t *out_flags)
{
    wr_dl_versioned *versioned = (wr_dl_versioned *)managed.versioned;
    CHECK(!versioned != !managed.legacy);
    *out_flags = versioned ? versioned->flags : 0;
    return versioned ? &versioned->tensor : &((wr_dl_legacy *)managed.legacy)->tensor;
}

static weir_dlpack take_managed(choices *in, lender *from)
{
    const wr_dl_legacy legacy = {take_tensor(in), from, delete_legacy};
    wr_dl_versioned versioned = {{0}, from, delete_versioned, .tensor = legacy.tensor};
    if (take(in) % 4 == 0)
        return (weir_dlpack){.legacy = wr_duplicate(&legacy, 1, sizeof legacy)};
    versioned.version.major = (uint32_t)take_mostly(in, WR_DL_MAJOR);
    versioned.version.minor = take(in);
    versioned.flags = take(in);
    return (weir_dlpack){.versioned = wr_duplicate(&versioned, 1, sizeof versioned)};
}

static weir_copy_policy take_policy(choices *in, bool may_copy)
{
    return may_copy ? (weir_copy_policy)take_mostly(in, take(in) % 3) : WEIR_COPY_NEVER;
}

static weir_tensor *import(choices *in, weir_dlpack managed, bool may_copy)
{
    const uint8_t wishes = take(in);
    weir_import_options options = {
        .struct_size = sizeof options,
        .stream = wishes & 1 ? host_stream() : NULL,
        .device = wishes & 2 ? weir_stream_device(host_stream()) : NULL,
        .flags = wishes & 4 ? WEIR_IMPORT_DENSE : 0,
        .alignment = wishes & 8 ? (size_t)1 << (wishes >> 4) % 10 : 0,
        .copy = take_policy(in, may_copy),
    };
    options.device_type = take_mostly(in, 0);
    weir_tensor *tensor = NULL;
    if (!accepted(weir_tensor_import(managed, &options, &tensor)))
        return NULL;
    weir_tensor_info info = {.struct_size = sizeof info};
    CHECK_OK(weir_tensor_describe(tensor, &info));
    int64_t dense = 1;
    for (uint32_t axis = info.shape.rank; options.flags && dense > 0 && axis-- > 0;) {
        CHECK(info.shape.dimensions[axis] <= 1 || info.strides[axis] == dense ||
              weir_buffer_size(info.view.buffer) == 0);
        dense *= info.shape.dimensions[axis];
    }
    return tensor;
}

/* Exports a tensor and releases it. Returns what comes of importing that. */
static weir_tensor *round_trip(choices *in, weir_tensor *tensor, const bit_list *expected)
{
    weir_export_options options = {sizeof options, .max_version = {take(in) % 3}};
    options.copy = take_policy(in, expected != NULL);
    options.device.type = take_mostly(in, 0);
    weir_dlpack managed;
    const bool exported = accepted(weir_tensor_export(tensor, &options, &managed));
    weir_tensor_release(tensor);
    if (!exported)
        return NULL;
    if (expected) {
        uint64_t flags;
        const wr_dl_tensor *lent = open_managed(managed, &flags);
        const bit_list found = read_bits(lent, flags);
        CHECK(found.count == expected->count);
        CHECK(found.count == 0 || memcmp(found.items, expected->items, found.count) == 0);
        free(found.items);
    }
    return import(in, managed, expected != NULL);
}

static bool run(const uint8_t *bytes, size_t size)
{
    choices in = {bytes, size};
    weir_device *device = weir_stream_device(host_stream());
    lender from = {0};
    uint64_t flags;
    from.managed = take_managed(&in, &from);
    from.tensor = open_managed(from.managed, &flags);
    const bool real = back_with_memory(&from, flags);
    const bit_list expected = real ? read_bits(from.tensor, flags) : (bit_list){0};
    if (!take_mostly(&in, true)) {
        from.tensor->data = NULL;
        from.tensor->byte_offset = 0;
    }

    weir_tensor *tensor = import(&in, from.managed, real);
    const bool taken = tensor != NULL;
    for (int trip = 0; tensor && trip < MOST_ROUND_TRIPS; trip++)
        tensor = round_trip(&in, tensor, real ? &expected : NULL);
    weir_tensor_release(tensor);
    CHECK_OK(weir_device_drain(device));
    CHECK(from.deletions == 1);
    free(expected.items);
    return taken;
}

const target dlpack_target = {"dlpack", run};
