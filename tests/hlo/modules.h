/* Reading and looking into modules, in tests. Each fails the running test rather than return. */
#ifndef WEIR_TESTS_HLO_MODULES_H
#define WEIR_TESTS_HLO_MODULES_H

#include "tests/support/tap.h"

#include <string.h>
#include <weir/hlo.h>

static inline weir_status try_to_read(const char *text, weir_hlo_module **out_module)
{
    return weir_hlo_read(text, strlen(text), "m.hlo", out_module);
}

static inline weir_hlo_module *read_module(const char *text)
{
    weir_hlo_module *module;
    CHECK_OK(try_to_read(text, &module));
    return module;
}

static inline weir_hlo_instruction_info about(const weir_hlo_instruction *instruction)
{
    weir_hlo_instruction_info info = {sizeof info};
    CHECK_OK(weir_hlo_instruction_describe(instruction, &info));
    return info;
}

static inline weir_hlo_computation_info about_computation(const weir_hlo_computation *computation)
{
    weir_hlo_computation_info info = {sizeof info};
    CHECK_OK(weir_hlo_computation_describe(computation, &info));
    return info;
}

/* A NULL computation is the entry. */
static inline const weir_hlo_instruction *find(const weir_hlo_module *module,
                                               const char *computation, const char *name)
{
    weir_hlo_module_info info = {sizeof info};
    const weir_hlo_instruction *found = NULL;
    CHECK_OK(weir_hlo_module_describe(module, &info));
    for (size_t i = 0; i < info.computation_count; i++) {
        const weir_hlo_computation_info holder = about_computation(info.computations[i]);
        if (computation ? strcmp(holder.name, computation) != 0
                        : info.computations[i] != info.entry)
            continue;
        for (size_t j = 0; j < holder.instruction_count; j++)
            if (strcmp(about(holder.instructions[j]).name, name) == 0)
                found = holder.instructions[j];
    }
    CHECK(found);
    return found;
}

#endif
