#include "tests/dlpack/producer.h"

#include "hal/dlpack/devices.h"
#include "tests/support/devices.h"

#include <stdlib.h>
#include <string.h>

static void count_deletion(wr_dl_versioned *managed)
{
    producer *lender = managed->context;
    lender->deletions++;
}

producer *producer_create(weir_device *device, int32_t rank, const int64_t *shape,
                          const int64_t *strides)
{
    int32_t numbers[PRODUCER_NUMBERS];
    wr_location place;
    if (wr_location_of(device, WEIR_MEMORY_DEVICE, &place) != WEIR_OK)
        tap_skip("%s", weir_error_message());
    producer *lender = calloc(1, sizeof *lender);
    CHECK(lender);
    for (int32_t i = 0; i < PRODUCER_NUMBERS; i++)
        numbers[i] = i;
    lender->device = device;
    lender->memory = new_buffer(device, WEIR_MEMORY_DEVICE, sizeof numbers);
    write_buffer(lender->memory, 0, numbers, sizeof numbers);
    for (int32_t axis = 0; axis < rank; axis++) {
        lender->shape[axis] = shape[axis];
        lender->strides[axis] = strides ? strides[axis] : 0;
    }
    lender->managed = (wr_dl_versioned){
        .version = {1, 0},
        .context = lender,
        .deleter = count_deletion,
        .tensor = {weir_buffer_device_address(lender->memory),
                   place.label,
                   rank,
                   {WR_DL_INT, 32, 1},
                   rank ? lender->shape : NULL,
                   strides ? lender->strides : NULL},
    };
    return lender;
}

weir_status producer_import(producer *lender, const weir_import_options *options, weir_tensor **out)
{
    return weir_tensor_import((weir_dlpack){(struct DLManagedTensorVersioned *)&lender->managed},
                              options, out);
}

void producer_finish(producer *lender)
{
    CHECK_OK(weir_device_drain(lender->device));
    CHECK_EQUAL(lender->deletions, 1);
    weir_buffer_release(lender->memory);
    free(lender);
}

weir_tensor_info describe(const weir_tensor *tensor)
{
    weir_tensor_info info = {sizeof info};
    CHECK_OK(weir_tensor_describe(tensor, &info));
    return info;
}

void check_tensor(weir_tensor *tensor, const void *expected, size_t size)
{
    const weir_view view = describe(tensor).view;
    unsigned char found[PRODUCER_NUMBERS * sizeof(int32_t)];
    size_t count = 1;
    for (uint32_t axis = 0; axis < view.rank; axis++)
        count *= (size_t)view.shape[axis];
    CHECK_EQUAL(count * view.element_size, size);
    CHECK_OK(weir_tensor_synchronize(tensor));
    for (size_t i = 0; i < count; i++) {
        int64_t offset = (int64_t)view.offset;
        int64_t rest = (int64_t)i;
        for (uint32_t axis = view.rank; axis-- > 0; rest /= view.shape[axis])
            offset += rest % view.shape[axis] * view.strides[axis];
        read_buffer(view.buffer, (size_t)offset, found + i * view.element_size, view.element_size);
    }
    CHECK_BYTES(found, expected, size);
}
