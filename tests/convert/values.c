/* Every pair of types, on every input or on a sample of the wide ones, on each device. */
#include "tests/convert/reference.h"
#include "tests/support/devices.h"

#include <fenv.h>
#include <stdlib.h>

enum {
    MAX_BYTES = 8 << 16,
    SIDE = 16 /* Of the inputs, as a matrix. */
};

typedef struct rig {
    weir_stream *stream;
    weir_buffer *dst;
    weir_buffer *src;
    unsigned char results[3][MAX_BYTES];
} rig;

static rig *open_rig(weir_device *device)
{
    rig *made = malloc(sizeof *made);
    CHECK(made);
    made->stream = new_stream(device);
    made->dst = new_buffer(device, WEIR_MEMORY_DEVICE, MAX_BYTES + 1);
    made->src = new_buffer(device, WEIR_MEMORY_DEVICE, MAX_BYTES);
    return made;
}

static void close_rig(rig *made)
{
    weir_buffer_release(made->dst);
    weir_buffer_release(made->src);
    weir_stream_release(made->stream);
    free(made);
}

static void convert(rig *on, const weir_conversion *types, const weir_view *dst,
                    const weir_view *src, unsigned char *results, size_t size)
{
    const weir_copy_options options = {sizeof options, .convert = types};
    CHECK_OK(weir_stream_copy_view(on->stream, dst, src, &options));
    CHECK_OK(weir_stream_synchronize(on->stream));
    read_buffer(on->dst, dst->offset, results, size);
}

/* A GPU takes the three layouts in vectors, element by element, and in squares or tiles. */
static void check_pair(void *context, const weir_conversion *types, const unsigned char *inputs,
                       size_t count)
{
    rig *on = context;
    const int64_t rows = (int64_t)count / SIDE;
    const uint32_t size = weir_type_size(types->dst_type);
    weir_view dst;
    weir_view src;
    CHECK_OK(weir_view_dense(on->dst, 0, size, 2, (int64_t[]){rows, SIDE}, &dst));
    CHECK_OK(weir_view_dense(on->src, 0, weir_type_size(types->src_type), 2, dst.shape, &src));
    write_buffer(on->src, 0, inputs, count * src.element_size);
    convert(on, types, &dst, &src, on->results[0], count * size);
    check_converted(types, inputs, on->results[0], count);
    unify_nans(types->dst_type, on->results[0], count);

    dst.offset = 1;
    convert(on, types, &dst, &src, on->results[1], count * size);
    unify_nans(types->dst_type, on->results[1], count);
    CHECK_BYTES(on->results[1], on->results[0], count * size);

    dst = (weir_view){on->dst, 0, size, 2, {rows, SIDE}, {size, size * rows}};
    convert(on, types, &dst, &src, on->results[2], count * size);
    for (size_t i = 0; i < count; i++)
        memcpy(on->results[1] + i * size,
               on->results[2] + (i % SIDE * (size_t)rows + i / SIDE) * size, size);
    unify_nans(types->dst_type, on->results[1], count);
    CHECK_BYTES(on->results[1], on->results[0], count * size);
}

static void every_pair_matches_the_reference(weir_device *device)
{
    rig *on = open_rig(device);
    for_each_conversion(check_pair, on);
    close_rig(on);
}

static uint64_t convert_one(rig *on, weir_conversion types, const void *value)
{
    const weir_view dst = {on->dst, 0, weir_type_size(types.dst_type)};
    const weir_view src = {on->src, 0, weir_type_size(types.src_type)};
    uint64_t code = 0;
    types.struct_size = sizeof types;
    write_buffer(on->src, 0, value, src.element_size);
    convert(on, &types, &dst, &src, (unsigned char *)&code, dst.element_size);
    return code;
}

#define CONVERTED(to, from, c_type, value, ...)                                                    \
    convert_one(on, (weir_conversion){.dst_type = (to), .src_type = (from), __VA_ARGS__},          \
                &(c_type){value})

/* Worked out by hand, so that the reference is held to something too. */
static void known_values(weir_device *device)
{
    rig *on = open_rig(device);
    /* By way of f32 each of these would become a tie, and go down. */
    CHECK_EQUAL(CONVERTED(WEIR_BF16, WEIR_F64, double, 0x1.0100000001p0, .flags = 0), 0x3f81);
    CHECK_EQUAL(CONVERTED(WEIR_BF16, WEIR_S32, int32_t, 0x40400001, .flags = 0), 0x4e81);
    CHECK_EQUAL(CONVERTED(WEIR_F32, WEIR_U64, uint64_t, 0x8000008000000001, .flags = 0),
                0x5f000001);

    CHECK_EQUAL(CONVERTED(WEIR_F16, WEIR_F32, float, 0x1p-25F, .flags = 0), 0);
    CHECK_EQUAL(CONVERTED(WEIR_F16, WEIR_F32, float, 0x3p-25F, .flags = 0), 2);
    CHECK_EQUAL(CONVERTED(WEIR_F16, WEIR_F32, float, 65519, .flags = 0), 0x7bff);
    CHECK_EQUAL(CONVERTED(WEIR_F16, WEIR_F32, float, 65520, .flags = 0), 0x7c00);
    CHECK_EQUAL(CONVERTED(WEIR_F16, WEIR_F32, float, -1e9F, .flags = WEIR_CONVERT_SATURATE),
                0xfbff);
    CHECK_EQUAL(CONVERTED(WEIR_F8E4M3FN, WEIR_F16, uint16_t, 0xfc00, .flags = 0), 0xfe);
    CHECK_EQUAL(CONVERTED(WEIR_F8E4M3FNUZ, WEIR_F32, float, -1e-9F, .flags = 0), 0);
    CHECK_EQUAL(CONVERTED(WEIR_F8E4M3FN, WEIR_U8, uint8_t, 3, .factor = &(float){0.5F}), 0x3c);
    CHECK_EQUAL(CONVERTED(WEIR_F32, WEIR_F8E8M0FNU, uint8_t, 0, .flags = 0), 0x400000);
    close_rig(on);
}

/* A stream's thread begins with the environment of the one that creates it. */
static void the_programs_rounding_plays_no_part(void)
{
    CHECK_EQUAL(fesetround(FE_UPWARD), 0);
    weir_device *device = open_device("host");
    rig *on = open_rig(device);
    const uint64_t code = CONVERTED(WEIR_F32, WEIR_F64, double, 0x1.0000000001p0, .flags = 0);
    CHECK_EQUAL(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    CHECK_EQUAL(code, 0x3f800000);
    close_rig(on);
    weir_device_release(device);
}

int main(void)
{
    RUN(the_programs_rounding_plays_no_part);
    RUN_ON_DEVICES(known_values);
    RUN_ON_DEVICES(every_pair_matches_the_reference);
    return tap_finish();
}
