/* Unpacking, against xz; and the library's kernels, against what their compilers made. */
#include "backends/gpu/image.h"
#include "backends/gpu/lzma.h"
#include "config.h"
#include "hal/base/file.h"
#include "tests/support/tap.h"
#include <stdio.h>
#include <stdlib.h>

enum {
    LIMIT = 1 << 28
};

typedef struct sample {
    unsigned char *plain, *packed;
    size_t plain_size, packed_size;
} sample;

/* What the shell's `command` prints. It finds `path` in $SAMPLE. */
static unsigned char *output_of(const char *command, const char *path, size_t *out_size)
{
    CHECK(setenv("SAMPLE", path, 1) == 0);
    FILE *pipe = popen(command, "r"); /* NOLINT(cert-env33-c): the commands are fixed. */
    CHECK(pipe);
    char name[64];
    snprintf(name, sizeof name, "/proc/self/fd/%d", fileno(pipe));
    char *bytes;
    CHECK_OK(wr_file_read(name, LIMIT, &bytes, out_size));
    if (pclose(pipe) != 0) {
        free(bytes);
        tap_skip("xz is not installed");
    }
    return (unsigned char *)bytes;
}

static sample pack(const char *path)
{
    sample s;
    s.packed = output_of("xz --format=lzma -6 <\"$SAMPLE\"", path, &s.packed_size);
    s.plain = output_of("cat \"$SAMPLE\"", path, &s.plain_size);
    return s;
}

/* Unpacks into memory of the exact size, and checks the bytes if that works. */
static bool unpacks(const sample *s, size_t packed_size, size_t size)
{
    unsigned char *out = malloc(size);
    CHECK(out);
    const bool whole = wr_lzma_unpack(s->packed, packed_size, out, size);
    if (whole && size <= s->plain_size)
        CHECK_BYTES(out, s->plain, size);
    free(out);
    return whole;
}

static void comes_back_exactly(void *path)
{
    const sample s = pack(path);
    CHECK(unpacks(&s, s.packed_size, s.plain_size));
    CHECK(unpacks(&s, s.packed_size, s.plain_size / 3));
    CHECK(!unpacks(&s, s.packed_size, s.plain_size + 1));
    free(s.plain);
    free(s.packed);
}

static void damage_stays_within_bounds(void)
{
    const sample s = pack(tap_source_path("weir.pc.in"));
    const size_t end_mark = 8;
    for (size_t size = 0; size < s.packed_size - end_mark; size++)
        CHECK(!unpacks(&s, size, s.plain_size));
    unsigned refused = 0;
    for (size_t bit = 0; bit < 8 * s.packed_size; bit++) {
        s.packed[bit / 8] ^= (unsigned char)(1 << bit % 8);
        refused += !wr_lzma_unpack(s.packed, s.packed_size, s.plain, s.plain_size);
        s.packed[bit / 8] ^= (unsigned char)(1 << bit % 8);
    }
    CHECK(refused > 4 * s.packed_size);
    free(s.plain);
    free(s.packed);
}

typedef struct embedding {
    wr_gpu_image (*image)(void);
    const char *file;
} embedding;

__attribute__((unused)) static void is_what_was_compiled(void *argument)
{
    const embedding *given = argument;
    char *bytes;
    size_t size;
    CHECK_OK(wr_file_read(tap_build_path(given->file), LIMIT, &bytes, &size));
    CHECK_EQUAL(given->image().size, size);
    CHECK_BYTES(given->image().bytes, bytes, size);
    free(bytes);
}

int main(void)
{
    tap_run_with("text comes back", comes_back_exactly, (void *)tap_source_path("configure"));
    tap_run_with("code comes back", comes_back_exactly, (void *)"/bin/sh");
    RUN(damage_stays_within_bounds);
#ifdef WEIR_CUDA_ARCHITECTURES
    tap_run_with("the CUDA kernels", is_what_was_compiled,
                 &(embedding){wr_cuda_kernels, "backends/cuda/kernels.fatbin"});
#endif
#ifdef WEIR_HIP_ARCHITECTURES
    tap_run_with("the HIP kernels", is_what_was_compiled,
                 &(embedding){wr_hip_kernels, "backends/hip/kernels.hsaco"});
#endif
    return tap_finish();
}
