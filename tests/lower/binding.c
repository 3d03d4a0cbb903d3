/* Binding what computes: JAX's programs through the test binder, and the binder's contract. */
#include "tests/lower/harness.h"

#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const programs[] = {"mlp_scan", "softmax_scan", "offloaded_grad"};
static const char *const forms[] = {"lowered", "optimized"};

typedef struct path {
    char text[1024];
} path;

static path data_path(const char *program, const char *file, const char *extension)
{
    path result;
    snprintf(result.text, sizeof result.text, "%s/%s/%s%s", tap_source_path("tests/data"), program,
             file, extension);
    return result;
}

static path numbered(const char *stem, size_t number)
{
    path result;
    snprintf(result.text, sizeof result.text, "%.990s%zu.npy", stem, number);
    return result;
}

/* Reads STEM0.npy, STEM1.npy and so on. */
static array_list read_arrays(const char *stem)
{
    array_list list = {0};
    while (access(numbered(stem, list.count).text, R_OK) == 0) {
        const array file = read_file(numbered(stem, list.count).text);
        CHECK(file.size >= 10 && memcmp(file.bytes + 1, "NUMPY\1", 6) == 0);
        const size_t header = 10 + file.bytes[8] + 256 * (size_t)file.bytes[9];
        CHECK(file.size >= header);
        memcpy(add_array(&list, file.size - header), file.bytes + header, file.size - header);
        free(file.bytes);
    }
    return list;
}

/* Compares with JAX's outputs from a GPU, relative to the largest element of each. */
static void check_close(array_list *outputs, const char *program)
{
    array_list expected = read_arrays(data_path(program, "out", "").text);
    const double tolerance = 1e-3;
    CHECK(expected.count > 0);
    CHECK(outputs->count == expected.count);
    for (size_t i = 0; i < expected.count; i++) {
        const float *ours = (void *)outputs->items[i].bytes;
        const float *theirs = (void *)expected.items[i].bytes;
        const size_t count = expected.items[i].size / sizeof *ours;
        CHECK_EQUAL(outputs->items[i].size, expected.items[i].size);
        float scale = 0;
        for (size_t k = 0; k < count; k++)
            scale = fmaxf(scale, fabsf(theirs[k]));
        for (size_t k = 0; k < count; k++)
            if (!((double)(fabsf(ours[k] - theirs[k]) / scale) <= tolerance))
                FAIL("element %zu of output %zu is %g, not %g", k, i, (double)ours[k],
                     (double)theirs[k]);
    }
    free_arrays(&expected);
    free_arrays(outputs);
}

static void programs_match_jax(weir_device *device)
{
    weir_binder binder = {.struct_size = sizeof binder};
    CHECK_OK(weir_binder_open_v1(device, &binder));
    for (size_t i = 0; i < 6; i++) {
        const char *program = programs[i / 2];
        const array text = read_file(data_path(program, forms[i % 2], ".hlo").text);
        array_list inputs = read_arrays(data_path(program, "in", "").text);
        weir_plan *plan = lower((char *)text.bytes,
                                &(weir_lower_options){sizeof(weir_lower_options), binder.bind});
        static const uint64_t ways[] = {WEIR_PREPARE_IN_ORDER, 0, WEIR_PREPARE_NUMBERED_STREAMS};
        for (size_t way = 0; way < 3; way++) {
            tap_context("%s, %s, way %zu", program, forms[i % 2], way);
            const weir_prepare_options options = {sizeof options, ways[way], binder.resolve};
            array_list outputs = run_plan(plan, device, &options, &inputs);
            check_close(&outputs, program);
        }
        weir_plan_release(plan);
        free_arrays(&inputs);
        free(text.bytes);
    }
}

/* Runs the command with the test binder. The list has room after its first NULL. */
static void run_command(const char **arguments)
{
    path command;
    path library;
    snprintf(command.text, sizeof command.text, "%s", tap_build_path("tools/weir"));
    snprintf(library.text, sizeof library.text, "%s", tap_build_path("tests/lower/binder.so"));
    arguments[0] = command.text;
    const char **end = arguments;
    while (*end)
        end++;
    end[0] = "--bind";
    end[1] = library.text;
    char *list[32];
    memcpy(list, arguments, sizeof list);
    pid_t child;
    int status;
    CHECK_EQUAL(posix_spawn(&child, command.text, NULL, NULL, list, environ), 0);
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static void check_command(const char *device, const char *program, const char *file,
                          const char *folder)
{
    const char *arguments[32] = {"", "run", file, "--device", device, "--output-dir", folder};
    path inputs[2];
    for (size_t i = 0; i < 2; i++) {
        inputs[i] = numbered(data_path(program, "in", "").text, i);
        if (access(inputs[i].text, R_OK) == 0) {
            arguments[7 + 2 * i] = "--input";
            arguments[8 + 2 * i] = inputs[i].text;
        }
    }
    run_command(arguments);
    path stem;
    snprintf(stem.text, sizeof stem.text, "%s/out", folder);
    array_list outputs = read_arrays(stem.text);
    for (size_t i = 0; i < outputs.count; i++)
        CHECK(remove(numbered(stem.text, i).text) == 0);
    check_close(&outputs, program);
}

static void command_matches_jax(weir_device *device)
{
    const char *name = weir_device_name(device);
    if (strncmp(name, "minimal", strlen("minimal")) == 0)
        tap_skip("the command does not have this device");
    char folder[] = "binding-XXXXXX";
    CHECK(mkdtemp(folder));
    path saved;
    snprintf(saved.text, sizeof saved.text, "%s/plan.weir", folder);
    for (size_t i = 0; i < 6; i++) {
        const path module = data_path(programs[i / 2], forms[i % 2], ".hlo");
        tap_context("%s", module.text);
        check_command(name, programs[i / 2], module.text, folder);
        run_command((const char *[32]){"", "compile", module.text, "-o", saved.text});
        check_command(name, programs[i / 2], saved.text, folder);
    }
    CHECK(remove(saved.text) == 0 && remove(folder) == 0);
}

static weir_status answer(void *user, const weir_hlo_instruction *instruction,
                          weir_hlo_binding *binding)
{
    (void)instruction;
    *binding = *(const weir_hlo_binding *)user;
    return WEIR_OK;
}

/* Block i adds element i of the second operand to the result, which it finds filled in. */
static weir_status accumulate(const weir_block *block, void *const *arguments)
{
    const unsigned char *addend = *(void *const *)arguments[1];
    unsigned char *result = *(void *const *)arguments[2];
    result[block->index[0]] += addend[block->index[0]];
    return WEIR_OK;
}

static const char accumulation[] =
    "HloModule m\nENTRY e {\n x = u8[2,2] parameter(0)\n t = token[] after-all()\n"
    " y = u8[2,2]{0,1} copy(x)\n"
    " sum = (token[], u8[2,2]) custom-call(x, t, y), custom_call_target=\"accumulate\", "
    "output_to_operand_aliasing={{1}: (0, {})}\n}";

static void kernels_get_layouts_and_aliases(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_HOST_KERNELS);
    weir_hlo_binding binding = {sizeof binding, .grid = {4}};
    CHECK_OK(weir_kernel_create_host(device, "accumulate", accumulate, &binding.target.kernel));
    weir_plan *plan =
        lower(accumulation, &(weir_lower_options){sizeof(weir_lower_options), answer, &binding});
    weir_kernel_release(binding.target.kernel);
    array_list inputs = {0};
    memcpy(add_array(&inputs, 4), (unsigned char[]){1, 2, 4, 8}, 4);
    array_list outputs = run_plan(plan, device, NULL, &inputs);
    CHECK_BYTES(outputs.items[0].bytes, ((unsigned char[]){2, 6, 6, 16}), 4);
    weir_plan_release(plan);
    free_arrays(&inputs);
    free_arrays(&outputs);
}

static weir_status refuse(void *user, const weir_hlo_instruction *instruction,
                          weir_hlo_binding *binding)
{
    (void)instruction;
    (void)binding;
    return weir_error_set(*(weir_status *)user, 0, "not today");
}

static void binders_may_decline_or_fail(void)
{
    weir_plan *plan;
    weir_status status = WEIR_NOT_FOUND;
    const weir_lower_options options = {sizeof options, refuse, &status};
    CHECK_FAILS(try_lower(accumulation, &options, &plan), WEIR_UNSUPPORTED,
                "the binder declined it");
    status = WEIR_IO_ERROR;
    CHECK_FAILS(try_lower(accumulation, &options, &plan), WEIR_IO_ERROR,
                "test.hlo:6: sum: not today");
}

static weir_status do_nothing(void *user, const weir_call *call)
{
    (void)user;
    (void)call;
    return WEIR_OK;
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void targets_are_released_once(void)
{
    int releases = 0;
    weir_hlo_binding binding = {sizeof binding,
                                .target = {NULL, do_nothing, &releases, count_release}};
    const weir_lower_options options = {sizeof options, answer, &binding};
    weir_plan *plan = lower(accumulation, &options);
    CHECK_EQUAL(releases, 0);
    weir_plan_release(plan);
    CHECK_EQUAL(releases, 1);
    binding.kind = WEIR_THUNK_FILL;
    CHECK_FAILS(try_lower(accumulation, &options, &plan), WEIR_INVALID_ARGUMENT,
                "a launch or a foreign call");
    CHECK_EQUAL(releases, 2);
}

int main(void)
{
    RUN_ON_DEVICES(programs_match_jax);
    RUN_ON_DEVICES(command_matches_jax);
    RUN_ON_DEVICES(kernels_get_layouts_and_aliases);
    RUN(binders_may_decline_or_fail);
    RUN(targets_are_released_once);
    return tap_finish();
}
