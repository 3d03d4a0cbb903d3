/* Reading the sizes of kernels' parameters from images. No driver takes part. */
#include "backends/gpu/signature.h"
#include "hal/base/text.h"
#include "tests/drivers/caller.h"
#include "tests/support/random.h"
#include <string.h>

static const char ptx[] =
    ".version 8.0\n.file 1 \"/a/*.entry quoted(\"\n// .entry commented(.param .u8 a)\n"
    ".func (.param .b32 result) helper(.param .b64 a) { ret; }\n"
    ".visible .entry scalars(.param .u64 .ptr.global.align 16 a, /* .param .u8 b, */\n"
    "  .param .f32 c,.param .s16 d, .param .u8 e) .maxntid 256, 1, 1 { .reg .b32 %r<4>; ret; }\n"
    ".entry arrays(.param .align 8 .b8 a[24], .param .f64 b [2][3]) { ret; }\n"
    ".entry empty() { ret; }\n.entry bare { ret; }\n"
    ".entry texture(.param .u32 a, .param .texref b) { ret; }\n"
    ".entry octal(.param .b8 a[010]) { ret; }\n.entry cut(.param .u32 a";

/* Such as "8 4 ", or "unknown". */
static void check_sizes(wr_gpu_image image, const char *name, const char *expected)
{
    wr_signatures table = {0};
    wr_gpu_format format;
    wr_text text = {0};
    char *sizes;
    tap_context("the kernel %s", name);
    CHECK_OK(wr_gpu_image_check(image, &format));
    if (format == WR_GPU_COMPRESSED_BUNDLE)
        tap_skip("the compiler has compressed it");
    CHECK_OK(wr_signatures_read(&table, image, format, "gfx90a"));
    const wr_signature *found = wr_signatures_find(&table, name);
    wr_text_format(&text, "%s", found ? "" : "unknown");
    for (size_t i = 0; found && i < found->count; i++)
        wr_text_format(&text, "%zu ", table.sizes.items[found->first + i]);
    CHECK_OK(wr_text_finish(&text, &sizes, NULL));
    CHECK_TEXT(sizes, expected);
    free(sizes);
    wr_signatures_free(&table);
}

/* The copy has the exact size, so that a sanitizer sees a read past its end. */
static void read_with_random_damage(wr_gpu_image image)
{
    const unsigned char *metadata = memmem(image.bytes, image.size, "amdhsa.kernels", 14);
    const size_t first = metadata ? (size_t)(metadata - image.bytes) - 24 : 0;
    for (unsigned seed = 0; seed < tap_cases(5000); seed++) {
        rng random = {seed};
        wr_signatures table = {0};
        wr_gpu_format format;
        unsigned char *copy = wr_duplicate(image.bytes, image.size, 1);
        CHECK(copy);
        tap_context("seed %u", seed);
        for (unsigned left = 1 + rng_below(&random, 8); left > 0; left--)
            copy[(first + rng_below(&random, 2000)) % image.size] =
                (uint8_t)rng_below(&random, 256);
        const wr_gpu_image damaged = {copy, image.size};
        if (wr_gpu_image_check(damaged, &format) == WEIR_OK)
            CHECK_OK(wr_signatures_read(&table, damaged, format, ""));
        for (size_t i = 0; i < table.sizes.count; i++)
            CHECK(table.sizes.items[i] > 0);
        wr_signatures_free(&table);
        free(copy);
    }
}

static void ptx_gives_what_it_states_plainly(void)
{
    const wr_gpu_image image = {(const unsigned char *)ptx, sizeof ptx - 1};
    check_sizes(image, "scalars", "8 4 2 1 ");
    check_sizes(image, "arrays", "24 48 ");
    check_sizes(image, "empty", "");
    check_sizes(image, "bare", "");
    const char *const unknown[] = {"quoted", "commented", "helper", "texture", "octal", "cut"};
    for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++)
        check_sizes(image, unknown[i], "unknown");
    read_with_random_damage(image);
}

static void a_compilers_image_gives_its_kernels(void *suffix)
{
    const wr_gpu_image image = read_image(suffix);
    if (!image.bytes)
        tap_skip("there is no compiler for it");
    check_sizes(image, "add_to_words", "8 4 ");
    check_sizes(image, "store_cluster_size", "8 ");
    check_sizes(image, "add_to", "unknown");
    read_with_random_damage(image);
    free((void *)image.bytes);
}

int main(void)
{
    RUN(ptx_gives_what_it_states_plainly);
    tap_run_with("nvcc's PTX gives its kernels", a_compilers_image_gives_its_kernels,
                 (char[]){"ptx"});
    tap_run_with("hipcc's bundle gives its kernels", a_compilers_image_gives_its_kernels,
                 (char[]){"hsaco"});
    return tap_finish();
}
