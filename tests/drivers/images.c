/* The check that an image is whole, on what the compilers make. No driver takes part. */
#include "tests/drivers/caller.h"
#include <stdlib.h>
#include <string.h>

typedef struct sample {
    const char *suffix;
    wr_gpu_format format;
} sample;

/* Checks a copy of the exact size, so that a sanitizer sees a read past its end. */
static weir_status check_copy(const void *bytes, size_t size, wr_gpu_format *out_format)
{
    unsigned char *copy = malloc(size + (size == 0));
    CHECK(copy);
    memcpy(copy, bytes, size);
    const weir_status status = wr_gpu_image_check((wr_gpu_image){copy, size}, out_format);
    free(copy);
    return status;
}

static void only_the_whole_image_passes(void *argument)
{
    const sample *given = argument;
    const wr_gpu_image image = read_image(given->suffix);
    if (!image.bytes)
        tap_skip("there is no compiler for it");
    wr_gpu_format format;
    CHECK_OK(check_copy(image.bytes, image.size, &format));
    CHECK(format == given->format ||
          (given->format == WR_GPU_BUNDLE && format == WR_GPU_COMPRESSED_BUNDLE));

    /* Text has no size of its own, and a bundle may end in a byte of padding. */
    for (size_t size = 0; format != WR_GPU_PTX && size + 1 < image.size; size++) {
        tap_context("%zu of %zu bytes", size, image.size);
        CHECK_EQUAL(check_copy(image.bytes, size, &(wr_gpu_format){0}), WEIR_MALFORMED);
    }
    free((void *)image.bytes);
}

static void huge_offsets_do_not_wrap(void)
{
    struct {
        char magic[24];
        uint64_t count, offset, size, target_size;
        char target[8];
    } bundle = {.count = 1, .offset = 8, .size = UINT64_MAX - 3, .target_size = 8};
    memcpy(bundle.magic, "__CLANG_OFFLOAD_BUNDLE__", sizeof bundle.magic);
    memcpy(bundle.target, "gfx90a:x", sizeof bundle.target);
    wr_gpu_format format;
    CHECK_FAILS(check_copy(&bundle, sizeof bundle, &format), WEIR_MALFORMED, "cut short");

    bundle.size = 4;
    const wr_gpu_image image = {(unsigned char *)&bundle, sizeof bundle};
    CHECK_OK(wr_gpu_image_check(image, &format));
    CHECK(wr_gpu_bundle_holds(image, "gfx90a"));
    CHECK(!wr_gpu_bundle_holds(image, "gfx90"));

    bundle.count = UINT64_MAX;
    CHECK_FAILS(check_copy(&bundle, sizeof bundle, &format), WEIR_MALFORMED, "cut short");
}

static void a_fatbin_entry_must_advance(void)
{
    const uint32_t fatbin[8] = {0xba55ed50, 0x00100001, 16};
    CHECK_FAILS(check_copy(fatbin, sizeof fatbin, &(wr_gpu_format){0}), WEIR_MALFORMED,
                "header is 0 bytes");
}

static void a_compressed_bundle_states_its_size(void)
{
    uint32_t bundle[8] = {0x424f4343, 2, sizeof bundle, 999};
    wr_gpu_format format;
    CHECK_OK(check_copy(bundle, sizeof bundle, &format));
    CHECK_EQUAL(format, WR_GPU_COMPRESSED_BUNDLE);
    CHECK_FAILS(check_copy(bundle, sizeof bundle - 1, &format), WEIR_MALFORMED, "31 in all");
    bundle[1] = 3;
    CHECK_FAILS(check_copy(bundle, sizeof bundle, &format), WEIR_MALFORMED, "cut short");
    bundle[1] = 1;
    CHECK_FAILS(check_copy(bundle, sizeof bundle, &format), WEIR_MALFORMED, "omits its size");
}

static void other_files_are_named_as_such(void)
{
    wr_gpu_format format;
    const unsigned char program[64] = {0x7f, 'E', 'L', 'F', 2, [18] = 62};
    CHECK_FAILS(check_copy(program, sizeof program, &format), WEIR_MALFORMED, "machine 62");
    CHECK_FAILS(check_copy("hello\0.version", 14, &format), WEIR_MALFORMED, "is not PTX");
}

int main(void)
{
    tap_run_with("PTX", only_the_whole_image_passes, &(sample){"ptx", WR_GPU_PTX});
    tap_run_with("a cubin", only_the_whole_image_passes, &(sample){"cubin", WR_GPU_CUBIN});
    tap_run_with("a fatbin", only_the_whole_image_passes, &(sample){"fatbin", WR_GPU_FATBIN});
    tap_run_with("a bundle", only_the_whole_image_passes, &(sample){"hsaco", WR_GPU_BUNDLE});
    RUN(huge_offsets_do_not_wrap);
    RUN(a_fatbin_entry_must_advance);
    RUN(a_compressed_bundle_states_its_size);
    RUN(other_files_are_named_as_such);
    return tap_finish();
}
