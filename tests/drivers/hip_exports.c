/* Exports each of HIP_EXPORTS as whatever hip_find() gives for it. */
#include "tests/drivers/hip_exports.h"
#include <string.h>

#define EXPORT(name, simulated)                                                                    \
    __attribute__((used)) static any_function find_##name(void)                                    \
    {                                                                                              \
        return hip_find(#name);                                                                    \
    }                                                                                              \
    void name(void) __attribute__((ifunc("find_" #name), visibility("default")));

HIP_EXPORTS(EXPORT)

any_function hip_look_up(const hip_entry *entries, const char *name)
{
    while (entries->name && strcmp(entries->name, name) != 0)
        entries++;
    return entries->function;
}
