/* Handing a tensor to another library. */
#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/core/failure.h"
#include "hal/dlpack/abi.h"
#include "hal/dlpack/convert.h"

#include <inttypes.h>
#include <string.h>

enum {
    NO_ORDERING = -1
};

/* What the consumer holds: its struct, and all that the struct points to. */
typedef struct exported {
    union {
        wr_dl_legacy legacy;
        wr_dl_versioned versioned;
    };
    weir_tensor *tensor;
    int64_t shape[WEIR_MAX_RANK];
    int64_t strides[WEIR_MAX_RANK];
} exported;

static void end_export(exported *ended)
{
    weir_tensor_release(ended->tensor);
    free(ended);
}

static void delete_legacy(wr_dl_legacy *self)
{
    end_export(self->context);
}

static void delete_versioned(wr_dl_versioned *self)
{
    end_export(self->context);
}

static bool is_padded(const weir_tensor_info *info)
{
    return wr_tensor_element_bits(info) != (int64_t)weir_type_bits(info->shape.type) * info->lanes;
}

void *weir_tensor_address(weir_tensor *tensor)
{
    wr_buffer_note_export(tensor->info.view.buffer);
    return wr_tensor_data(tensor);
}

/* The offset is folded into `data`, since many consumers ignore its field. */
static weir_status make_struct(weir_tensor *tensor, weir_dlpack_device label, bool versioned,
                               bool copied, weir_dlpack *out_managed)
{
    const weir_tensor_info *info = &tensor->info;
    wr_dl_tensor described = {weir_tensor_address(tensor), label, (int32_t)info->shape.rank};
    WR_TRY(weir_type_to_dlpack(info->shape.type, &described.type));
    described.type.lanes = (uint16_t)info->lanes;
    exported *made = wr_allocate(1, sizeof *made);
    if (!made)
        return WEIR_OUT_OF_MEMORY;
    made->tensor = weir_tensor_retain(tensor);
    described.shape = memcpy(made->shape, info->shape.dimensions, sizeof made->shape);
    described.strides = memcpy(made->strides, info->strides, sizeof made->strides);

    if (versioned) {
        const unsigned flags = (info->view.buffer->read_only ? WR_DL_READ_ONLY : 0U) |
                               (copied ? WR_DL_COPIED : 0U) | (is_padded(info) ? WR_DL_PADDED : 0U);
        made->versioned = (wr_dl_versioned){weir_dlpack_current_version(), made, delete_versioned,
                                            flags, described};
        *out_managed =
            (weir_dlpack){.versioned = (struct DLManagedTensorVersioned *)&made->versioned};
    } else {
        made->legacy = (wr_dl_legacy){described, made, delete_legacy};
        *out_managed = (weir_dlpack){.legacy = (struct DLManagedTensor *)&made->legacy};
    }
    return WEIR_OK;
}

/* Gives the consumer's stream, or NULL if it is the host or wants no ordering. */
static weir_status open_consumer(const wr_location *location, const int64_t *number,
                                 weir_stream **out_stream)
{
    *out_stream = NULL;
    if (number && location->label.type == WR_DL_CPU)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "a consumer on the CPU has no stream, but gave %" PRId64, *number);
    const bool on_host =
        location->label.type == WR_DL_CPU || location->memory != WEIR_MEMORY_DEVICE;
    if (number ? *number == NO_ORDERING : on_host)
        return WEIR_OK;
    void *native;
    WR_TRY(weir_stream_native_from_dlpack(location->device, number, &native));
    return weir_stream_wrap(location->device, native, out_stream);
}

static weir_status order(weir_tensor *tensor, weir_stream *consumer,
                         const weir_export_options *asked, bool copied)
{
    /* A consumer that wants no ordering still cannot know of a copy that we enqueued. */
    if (!consumer)
        return asked->stream && !copied ? WEIR_OK : weir_tensor_synchronize(tensor);
    WR_TRY(weir_stream_wait_tensor(consumer, tensor));
    /* Nobody else would see a failure that reaches a wrapper of our own. */
    return asked->consumer ? WEIR_OK : wr_stream_outcome(consumer);
}

static weir_status hand_over(weir_tensor *tensor, const wr_needs *needs,
                             const weir_export_options *asked, weir_dlpack *out_managed)
{
    weir_tensor *copy = NULL;
    bool copied;
    WR_TRY(wr_tensor_must_copy(tensor, needs, &copied));
    weir_stream *consumer = weir_stream_retain(asked->consumer);
    if (!consumer)
        WR_TRY(open_consumer(&needs->location, asked->stream, &consumer));
    weir_status status = copied ? wr_tensor_copy(tensor, needs, consumer, &copy) : WEIR_OK;
    weir_tensor *result = copy ? copy : tensor;
    if (status == WEIR_OK)
        status = order(result, consumer, asked, copied);
    if (status == WEIR_OK)
        status = make_struct(result, copy ? copy->info.device : needs->location.label,
                             !needs->writable, copied, out_managed);
    weir_stream_release(consumer);
    weir_tensor_release(copy);
    return status;
}

static weir_status export_tensor(weir_tensor *tensor, const weir_export_options *options,
                                 weir_dlpack *out_managed)
{
    weir_export_options asked;
    WR_TRY(WR_READ_STRUCT(&asked, options));
    WR_TRY(wr_check_flags(asked.reserved, 0, "the reserved field"));
    wr_needs needs = {.policy = asked.copy, .writable = asked.max_version.major < WR_DL_MAJOR};
    if (needs.writable && is_padded(&tensor->info))
        return wr_fail(WEIR_UNSUPPORTED, "the legacy struct cannot say that each %s takes a byte",
                       weir_type_name(tensor->info.shape.type));
    WR_TRY(wr_location_open(asked.device.type ? asked.device : tensor->info.device,
                            tensor->info.view.buffer->device, &needs.location));
    const weir_status status = hand_over(tensor, &needs, &asked, out_managed);
    weir_device_release(needs.location.device);
    return status;
}

weir_status weir_tensor_export(weir_tensor *tensor, const weir_export_options *options,
                               weir_dlpack *out_managed)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(out_managed);
    const weir_status status = export_tensor(tensor, options, out_managed);
    return status == WEIR_OK ? status : wr_fail_in(status, "cannot export the tensor");
}
