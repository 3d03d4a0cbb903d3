/* libFuzzer's entry points. An argument such as --hlo, which libFuzzer ignores, picks the target.
 */
#include "hal/base/arithmetic.h"
#include "tests/fuzz/target.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(const int *argc, char **const *argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

static const target *chosen;

/* In place of the harness's own: libFuzzer saves the input when the program aborts. */
void tap_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: finding: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

WEIR_API int LLVMFuzzerInitialize(const int *argc, char **const *argv)
{
    const target *const targets[] = {&dlpack_target, &hlo_target, &ipc_target,
                                     &link_target,   &npy_target, &plan_target};
    for (int i = 1; i < *argc; i++)
        for (size_t j = 0; j < WR_COUNT(targets); j++)
            if (strncmp((*argv)[i], "--", 2) == 0 && strcmp((*argv)[i] + 2, targets[j]->name) == 0)
                chosen = targets[j];
    if (!chosen)
        FAIL("give one of --dlpack, --hlo, --npy and --plan");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    chosen->run(bytes, size);
    return 0;
}

WEIR_API size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    rng random = {seed};
    const bool structured = chosen->mutate && rng_chance(&random, 85);
    const size_t new_size = structured ? chosen->mutate(&random, bytes, size, capacity) : 0;
    return new_size > 0 ? new_size : LLVMFuzzerMutate(bytes, size, capacity);
}
