/* Taking over another library's tensor. */
#include "hal/base/arithmetic.h"
#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/dlpack/abi.h"
#include "hal/dlpack/convert.h"
#include "hal/tensor/view.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGEST_ALIGNMENT = 256
};

/* PyTorch exports a tensor without storage as NULL plus its offset. A lower address may be one. */
#define LARGEST_OFFSET (UINT64_C(1) << 40)

/* A tensor on its way in. Its deleter is ours to call until a buffer takes that over. */
typedef struct incoming {
    const wr_dl_tensor *tensor;
    weir_release_fn deleter;
    void *managed;
    bool strides_wrapped; /* See read_stride(). */
    uint64_t flags;
    weir_import_options options;
} incoming;

static void delete_legacy(void *managed)
{
    wr_dl_legacy *legacy = managed;
    legacy->deleter(legacy);
}

static void delete_versioned(void *managed)
{
    wr_dl_versioned *versioned = managed;
    versioned->deleter(versioned);
}

/* Stands in where a struct has no deleter, and must not read the struct, which may be gone. The
 * race checker forgets a buffer's uses only if the buffer has a deleter. */
static void delete_nothing(void *managed)
{
    (void)managed;
}

static weir_status open_struct(weir_dlpack managed, incoming *in)
{
    wr_dl_versioned *versioned = (wr_dl_versioned *)managed.versioned;
    wr_dl_legacy *legacy = (wr_dl_legacy *)managed.legacy;
    if (!versioned == !legacy)
        return wr_fail(WEIR_INVALID_ARGUMENT, "exactly one of DLPack's two structs must be given");
    if (legacy) {
        *in = (incoming){&legacy->tensor, legacy->deleter ? delete_legacy : delete_nothing, legacy};
        return WEIR_OK;
    }
    *in = (incoming){&versioned->tensor, versioned->deleter ? delete_versioned : delete_nothing,
                     versioned};
    if (versioned->version.major != WR_DL_MAJOR)
        return wr_fail(WEIR_UNSUPPORTED,
                       "it has version %" PRIu32 ".%" PRIu32 ", and weir reads %d.x",
                       versioned->version.major, versioned->version.minor, WR_DL_MAJOR);
    in->flags = versioned->flags;
    return WEIR_OK;
}

static weir_status read_options(const weir_import_options *options, weir_import_options *ours)
{
    WR_TRY(WR_READ_STRUCT(ours, options));
    if (ours->alignment > LARGEST_ALIGNMENT || (ours->alignment & (ours->alignment - 1)) != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the alignment %zu is not a power of two up to %d",
                       ours->alignment, LARGEST_ALIGNMENT);
    return wr_check_flags(ours->flags, WEIR_IMPORT_DENSE | WEIR_IMPORT_QUICK_DELETER, "the import");
}

static weir_status read_type(const incoming *in, weir_tensor_info *info)
{
    const weir_dlpack_type type = in->tensor->type;
    if (type.lanes == 0)
        return wr_fail(WEIR_MALFORMED, "its type has no lanes");
    info->lanes = type.lanes;
    if (type.bits * type.lanes % 8 != 0 && !(in->flags & WR_DL_PADDED))
        info->flags |= WEIR_TENSOR_PACKED;
    if (in->flags & WR_DL_COPIED)
        info->flags |= WEIR_TENSOR_COPIED;
    return weir_type_from_dlpack(type, &info->shape.type);
}

/*
 * CuPy divides a negative stride in bytes as an unsigned number, so it exports 2^62 - 1 for -1
 * float. Multiplying modulo 2^64 gives the stride back.
 */
static int64_t read_stride(incoming *in, uint32_t axis, int64_t element_bits)
{
    const int64_t stride = in->tensor->strides[axis];
    const int64_t element_size = element_bits / 8;
    int64_t bytes;
    if (element_bits % 8 != 0 || wr_multiply(stride, element_size, &bytes))
        return stride;
    bytes = (int64_t)((uint64_t)stride * (uint64_t)element_size);
    if (stride < 0 || bytes >= 0 || bytes % element_size != 0)
        return stride;
    in->strides_wrapped = true;
    return bytes / element_size;
}

static weir_status read_geometry(incoming *in, weir_tensor_info *info)
{
    const wr_dl_tensor *tensor = in->tensor;
    weir_shape *shape = &info->shape;
    if (tensor->rank < 0 || (tensor->rank > 0 && !tensor->shape))
        return wr_fail(WEIR_MALFORMED, "it has rank %" PRId32 "%s", tensor->rank,
                       tensor->shape ? "" : " and no shape");
    shape->rank = (uint32_t)tensor->rank;
    const weir_status status =
        wr_dimensions_check((uint32_t)wr_tensor_element_bits(info), shape->rank, tensor->shape);
    if (status != WEIR_OK)
        return status == WEIR_LIMIT_EXCEEDED ? status : WEIR_MALFORMED;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        shape->dimensions[axis] = tensor->shape[axis];

    /* A stride that is never taken means nothing, and may be anything. */
    const bool strided = tensor->strides && wr_element_count(shape->rank, shape->dimensions) > 0;
    wr_dense_strides(1, shape->rank, shape->dimensions, NULL, info->strides);
    for (uint32_t axis = 0; strided && axis < shape->rank; axis++)
        if (shape->dimensions[axis] > 1)
            info->strides[axis] = read_stride(in, axis, wr_tensor_element_bits(info));
    return WEIR_OK;
}

static weir_status find_bytes(const wr_dl_tensor *tensor, size_t size, size_t first_byte,
                              void **out_start)
{
    uintptr_t start = 0;
    uintptr_t end;
    if (size > 0 && !tensor->data)
        return wr_fail(WEIR_MALFORMED, "it has no storage: elements, but no data");
    if (size > 0 && (!wr_add((uintptr_t)tensor->data, tensor->byte_offset, &start) ||
                     !wr_subtract(start, first_byte, &start) || !wr_add(start, size, &end)))
        return wr_fail(WEIR_MALFORMED, "its offset and strides leave the address space");
    *out_start = (void *)start;
    return WEIR_OK;
}

/* Strides that had to wrap are believed only if they stay within one of the driver's allocations.
 */
static weir_status confirm_strides(weir_device *device, const wr_dl_tensor *tensor,
                                   const void *start, size_t size)
{
    weir_pointer_info info = {sizeof info};
    WR_TRY(weir_device_describe_pointer(
        device, (void *)((uintptr_t)tensor->data + tensor->byte_offset), &info));
    const size_t offset = (uintptr_t)start - (uintptr_t)info.base;
    if (offset < info.size && size <= info.size - offset)
        return WEIR_OK;
    return wr_fail(WEIR_MALFORMED, "its strides overflow");
}

/* Asks the kernel, which costs a system call, only about addresses that could be mere offsets. */
static bool is_unmapped(const void *start)
{
    const uintptr_t address = (uintptr_t)start;
    unsigned char is_resident;
    if (address >= LARGEST_OFFSET)
        return false;
    void *page = (void *)(address - address % (uintptr_t)sysconf(_SC_PAGESIZE));
    return mincore(page, 1, &is_resident) != 0 && errno == ENOMEM;
}

static weir_status require_storage(const wr_location *location, const weir_buffer *buffer)
{
    if (location->memory != WEIR_MEMORY_DEVICE || buffer->size == 0 ||
        (buffer->device_address && !(buffer->host_address && is_unmapped(buffer->host_address))))
        return WEIR_OK;
    return wr_fail(WEIR_MALFORMED, "it has no storage on %s, which cannot reach its data",
                   location->device->name);
}

static weir_status wrap_on(const wr_location *location, incoming *in, weir_tensor_info *info,
                           weir_tensor **out)
{
    weir_wrap_options options = {sizeof options, .deleter = in->deleter, .user = in->managed};
    if (in->flags & WR_DL_READ_ONLY)
        options.flags |= WEIR_BUFFER_READ_ONLY;
    if (in->options.flags & WEIR_IMPORT_QUICK_DELETER || in->deleter == delete_nothing)
        options.flags |= WEIR_BUFFER_QUICK_DELETER;
    size_t size;
    size_t first_byte;
    void *start;
    WR_TRY(wr_tensor_lay_out(info, &size, &first_byte));
    WR_TRY(find_bytes(in->tensor, size, first_byte, &start));
    if (in->strides_wrapped)
        WR_TRY(confirm_strides(location->device, in->tensor, start, size));
    WR_TRY(weir_buffer_wrap(location->device, start, size, &options, &info->view.buffer));
    in->deleter = NULL;

    weir_status status = require_storage(location, info->view.buffer);
    if (status == WEIR_OK)
        status = wr_tensor_create(info, first_byte, out);
    if (status == WEIR_OK)
        (*out)->has_no_deleter = options.deleter == delete_nothing;
    weir_buffer_release(info->view.buffer);
    return status;
}

/* Makes a tensor of the memory as it is. */
static weir_status wrap(incoming *in, weir_tensor **out_tensor)
{
    const weir_import_options *options = &in->options;
    weir_tensor_info info = {.device = in->tensor->device};
    wr_location location;
    if (options->device_type)
        info.device.type = options->device_type;
    WR_TRY(read_type(in, &info));
    WR_TRY(read_geometry(in, &info));
    weir_device *nearby = options->stream ? weir_stream_device(options->stream) : options->device;
    /* PyTorch labels pinned tensors as the CPU's, and takes them back under no other label. */
    if (info.device.type != WR_DL_CPU ||
        !wr_location_find_pinned(in->tensor->data, nearby, &location))
        WR_TRY(wr_location_open(info.device, nearby, &location));
    const weir_status status = wrap_on(&location, in, &info, out_tensor);
    weir_device_release(location.device);
    return status;
}

static weir_status deliver(weir_tensor *view, const weir_import_options *options, weir_tensor **out)
{
    const weir_buffer *buffer = view->info.view.buffer;
    wr_needs needs = {{buffer->device, buffer->memory, view->info.device},
                      options->copy,
                      options->alignment,
                      (options->flags & WEIR_IMPORT_DENSE) != 0};
    bool copy;
    if (options->device)
        WR_TRY(wr_location_of(options->device, WEIR_MEMORY_DEVICE, &needs.location));
    if (needs.policy == WEIR_COPY_ALWAYS && view->info.flags & WEIR_TENSOR_COPIED &&
        !buffer->read_only)
        needs.policy = WEIR_COPY_IF_NEEDED; /* The producer's copy is ours alone. */
    WR_TRY(wr_tensor_must_copy(view, &needs, &copy));
    if (options->stream)
        WR_TRY(wr_stream_record_tensor(options->stream, view, true));
    if (copy)
        return wr_tensor_copy(view, &needs, options->stream, out);
    if (needs.location.label.type == WR_DL_CPU)
        view->info.device = needs.location.label;
    *out = weir_tensor_retain(view);
    return WEIR_OK;
}

static weir_status import_tensor(weir_dlpack managed, const weir_import_options *options,
                                 incoming *in, weir_tensor **out_tensor)
{
    weir_tensor *view;
    WR_TRY(open_struct(managed, in));
    WR_TRY(read_options(options, &in->options));
    if (!out_tensor)
        return wr_fail(WEIR_INVALID_ARGUMENT, "out_tensor is NULL");
    WR_TRY(wrap(in, &view));
    const weir_status status = deliver(view, &in->options, out_tensor);
    weir_tensor_release(view);
    return status;
}

weir_status weir_tensor_import(weir_dlpack managed, const weir_import_options *options,
                               weir_tensor **out_tensor)
{
    incoming in = {0};
    wr_error failure;
    const weir_status status = import_tensor(managed, options, &in, out_tensor);
    if (status == WEIR_OK)
        return WEIR_OK;
    wr_error_save(&failure, wr_fail_in(status, "cannot import the DLPack tensor"));
    if (in.deleter) /* It may call weir, and so overwrite the cause. */
        in.deleter(in.managed);
    return wr_error_raise(&failure);
}
