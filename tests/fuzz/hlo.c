/* The HLO reader, with all that can be asked of a module: its parts, its streams and its plan. */
#include "hal/base/arithmetic.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/target.h"

#include <weir/lower.h>

static void read_attribute(const weir_hlo_instruction *instruction, const char *name)
{
    int64_t values[8];
    size_t count;
    char *text;
    CHECK(weir_hlo_attribute_text(instruction, name));
    if (accepted(weir_hlo_attribute_integers(instruction, name, WR_COUNT(values), values, &count)))
        CHECK(count <= WR_COUNT(values));
    for (int keyed = 0; keyed < 2; keyed++)
        if (accepted(weir_hlo_attribute_string(instruction, name, keyed ? "op_name" : NULL, &text,
                                               NULL)))
            weir_free(text);
}

static void read_instruction(const weir_hlo_instruction *instruction,
                             const weir_hlo_streams *streams)
{
    weir_hlo_instruction_info info = {.struct_size = sizeof info};
    weir_hlo_shape_info shape = {.struct_size = sizeof shape};
    uint64_t source;
    uint64_t destination;
    void *bytes;
    size_t size;
    CHECK_OK(weir_hlo_instruction_describe(instruction, &info));
    CHECK_OK(weir_hlo_shape_describe(info.shape, &shape));
    for (size_t i = 0; i < info.attribute_count; i++)
        read_attribute(instruction, info.attributes[i].name);
    for (size_t leaf = 0; strcmp(info.opcode, "constant") == 0 && leaf < shape.leaf_count; leaf++)
        if (accepted(weir_hlo_literal(instruction, leaf, &bytes, &size)))
            weir_free(bytes);
    if (streams)
        accepted(weir_hlo_is_async(instruction)
                     ? weir_hlo_streams_get_async(streams, instruction, &source, &destination)
                     : weir_hlo_streams_get_sync(streams, instruction, &source));
}

static void read_module(const weir_hlo_module *module)
{
    weir_hlo_module_info info = {.struct_size = sizeof info};
    weir_hlo_streams *streams = NULL;
    CHECK_OK(weir_hlo_module_describe(module, &info));
    accepted(weir_hlo_streams_create(module, NULL, &streams));
    for (size_t i = 0; i < info.computation_count; i++) {
        weir_hlo_computation_info computation = {.struct_size = sizeof computation};
        CHECK_OK(weir_hlo_computation_describe(info.computations[i], &computation));
        for (size_t j = 0; j < computation.instruction_count; j++)
            read_instruction(computation.instructions[j], streams);
    }
    weir_hlo_streams_release(streams);
}

/* Takes every instruction that computes. Its call will write nothing. */
static weir_status bind(void *defined, const weir_hlo_instruction *instruction,
                        weir_hlo_binding *binding)
{
    (void)instruction;
    (void)binding;
    *(bool *)defined = false;
    return WEIR_OK;
}

static bool mentions(const uint8_t *bytes, size_t size, const char *word)
{
    return memmem(bytes, size, word, strlen(word)) != NULL;
}

static bool run(const uint8_t *bytes, size_t size)
{
    weir_hlo_module *module;
    weir_plan *plan = NULL;
    if (!accepted(weir_hlo_read(bytes, size, "fuzz.hlo", &module)))
        return false;
    read_module(module);
    bool defined = !mentions(bytes, size, "AllocateBuffer") && !mentions(bytes, size, "unique_");
    const weir_lower_options options = {sizeof options, bind, &defined};
    const bool lowered = accepted(weir_hlo_lower(module, &options, &plan));
    weir_hlo_module_release(module);
    if (lowered)
        exercise(plan, defined);
    weir_plan_release(plan);
    return lowered;
}

const target hlo_target = {"hlo", run, mutate_hlo};
