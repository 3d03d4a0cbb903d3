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

/* A NULL computation is the entry. */
static inline const weir_hlo_instruction *find(const weir_hlo_module *module,
                                               const char *computation, const char *name)
{
    const weir_hlo_instruction *instruction;
    CHECK_OK(weir_hlo_find(module, computation, name, &instruction));
    return instruction;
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

#endif
