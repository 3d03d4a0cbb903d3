/* Put between `weir bench` and the library by the linker's --wrap, so that each kind of copy goes
 * slightly wrong on the host. */
#include <weir/weir.h>

/* Declares the library's function as real_NAME, and ours, which replaces it, as faulty_NAME. */
#define WRAP(name)                                                                                 \
    __typeof__(weir_stream_##name) real_##name __asm__("__real_weir_stream_" #name);               \
    __typeof__(weir_stream_##name) faulty_##name __asm__("__wrap_weir_stream_" #name)

WRAP(copy_batch);
WRAP(copy_view);
WRAP(copy_pages);
WRAP(upload);
WRAP(run);
__typeof__(weir_plan_prepare) real_prepare __asm__("__real_weir_plan_prepare");
__typeof__(weir_plan_prepare) faulty_prepare __asm__("__wrap_weir_plan_prepare");

/* The library uploads tables of offsets meanwhile, and a wrong one would point anywhere. */
static bool preparing;

weir_status faulty_prepare(weir_plan *plan, weir_device *device,
                           const weir_prepare_options *options, weir_executable **out_executable)
{
    preparing = true;
    const weir_status status = real_prepare(plan, device, options, out_executable);
    preparing = false;
    return status;
}

static weir_status flip_last_bit(weir_status status, weir_stream *stream, weir_buffer *dst)
{
    if (status == WEIR_OK)
        status = weir_stream_synchronize(stream);
    ((uint8_t *)weir_buffer_host_address(dst))[weir_buffer_size(dst) - 1] ^= 1;
    return status;
}

weir_status faulty_copy_batch(weir_stream *stream, const weir_piece *pieces, size_t count,
                              const weir_copy_options *options)
{
    return real_copy_batch(stream, pieces, count - 1, options);
}

weir_status faulty_copy_view(weir_stream *stream, const weir_view *dst, const weir_view *src,
                             const weir_copy_options *options)
{
    return flip_last_bit(real_copy_view(stream, dst, src, options), stream, dst->buffer);
}

weir_status faulty_copy_pages(weir_stream *stream, const weir_page_copy *copy,
                              const weir_copy_options *options)
{
    weir_page_copy fewer = *copy;
    fewer.count--;
    return real_copy_pages(stream, &fewer, options);
}

weir_status faulty_upload(weir_stream *stream, weir_buffer *dst, size_t dst_offset, const void *src,
                          size_t size)
{
    const weir_status status = real_upload(stream, dst, dst_offset, src, size);
    return preparing ? status : flip_last_bit(status, stream, dst);
}

weir_status faulty_run(weir_stream *stream, weir_executable *executable, const weir_run *run)
{
    return flip_last_bit(real_run(stream, executable, run), stream, run->buffers[1]);
}
