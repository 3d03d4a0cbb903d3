/*
 * Runs files of cases on every device: in order, fused, and saved and loaded. A case is a line
 * "case NAME", lines "in HEX" and "out HEX" with its arrays in C order, and one or more modules
 * that must all give those outputs. One whose name begins "bound_" has the test binder. With
 * arguments, it runs those files and not the project's own.
 */
#include "tests/lower/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *case_name;
static const char *case_text; /* Of the running case, after its first line. */

static const char *read_arrays(const char *text, const char *keyword, array_list *list)
{
    while (strncmp(text, keyword, strlen(keyword)) == 0) {
        text += strlen(keyword);
        text += strspn(text, " ");
        const size_t size = strcspn(text, "\n") / 2;
        unsigned char *bytes = add_array(list, size);
        for (size_t i = 0; i < size; i++, text += 2)
            bytes[i] = (unsigned char)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
        text++;
    }
    return text;
}

static void check_module(weir_device *device, const char *text, size_t number,
                         const array_list *inputs, const array_list *expected)
{
    static const char *const ways[] = {"in order", "fused", "saved"};
    tap_context("module %zu", number);
    weir_binder binder = {.struct_size = sizeof binder};
    if (strncmp(case_name, "bound_", strlen("bound_")) == 0)
        CHECK_OK(weir_binder_open_v1(device, &binder));
    weir_plan *plan = lower(text, &(weir_lower_options){sizeof(weir_lower_options), binder.bind});
    for (size_t way = 0; way < 3; way++) {
        tap_context("module %zu, %s", number, ways[way]);
        const weir_prepare_options options = {sizeof options, way == 0 ? WEIR_PREPARE_IN_ORDER : 0,
                                              binder.resolve};
        weir_plan *used = way == 2 ? reload(plan) : weir_plan_retain(plan);
        array_list outputs = run_plan(used, device, &options, inputs);
        CHECK_EQUAL(outputs.count, expected->count);
        for (size_t i = 0; i < outputs.count; i++) {
            tap_context("module %zu, %s, output %zu", number, ways[way], i);
            CHECK_EQUAL(outputs.items[i].size, expected->items[i].size);
            CHECK_BYTES(outputs.items[i].bytes, expected->items[i].bytes, expected->items[i].size);
        }
        free_arrays(&outputs);
        weir_plan_release(used);
    }
    weir_plan_release(plan);
}

static void check_case(weir_device *device)
{
    array_list inputs = {0};
    array_list expected = {0};
    const char *text = read_arrays(read_arrays(case_text, "in", &inputs), "out", &expected);
    for (size_t number = 0; text; number++) {
        const char *next = strstr(text, "\nHloModule ");
        char *module = strndup(text, next ? (size_t)(next - text) : strlen(text));
        CHECK(module);
        check_module(device, module, number, &inputs, &expected);
        free(module);
        text = next ? next + 1 : NULL;
    }
    free_arrays(&inputs);
    free_arrays(&expected);
}

static void run_file(const char *path)
{
    static const char heading[] = "\ncase ";
    char *text = (char *)read_file(path).bytes;
    for (char *next = strstr(text, heading); next;) {
        char *name = next + strlen(heading);
        char *end = name + strcspn(name, "\n");
        next = strstr(end, heading);
        if (next)
            *next = '\0';
        case_text = *end ? end + 1 : end;
        *end = '\0';
        case_name = name;
        run_on_devices(name, check_case);
    }
    free(text);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        run_file(argv[i]);
    if (argc == 1) {
        run_file(tap_source_path("tests/lower/jax.cases"));
        run_file(tap_source_path("tests/lower/jax_gpu.cases"));
        run_file(tap_source_path("tests/lower/specification.cases"));
    }
    return tap_finish();
}
