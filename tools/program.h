/* Takes a PROGRAM from its file to a plan, and from there to an executable on a device. */
#ifndef WEIR_TOOLS_PROGRAM_H
#define WEIR_TOOLS_PROGRAM_H

#include <weir/lower.h>

typedef struct program {
    /* Set by the caller, who leaves the rest zero. */
    const char *path;
    const char *device_name;
    const char *binder_path;
    bool checks_races;
    bool is_for_saving; /* It must be HLO text, and has no device. */

    weir_device *device;
    weir_binder binder;
    weir_plan *plan;
    weir_executable *executable;
} program;

/* The arguments that choose a program. */
#define PROGRAM_ARGUMENT(result)                                                                   \
    {                                                                                              \
        "PROGRAM", NULL, "HLO text or a saved plan; - is standard input", .required = true,        \
                                                                          .value = (result)        \
    }
#define BIND_ARGUMENT(result)                                                                      \
    {                                                                                              \
        "--bind", "LIB.so", "a library that supplies the instructions that compute",               \
            .value = (result)                                                                      \
    }

/* Reads a file as HLO text or as a saved plan, by its content, and sets one of the two results. If
 * `out_plan` is NULL, a plan is refused. */
weir_status program_read(const char *path, weir_hlo_module **out_module, weir_plan **out_plan);

/* Sets `plan`. So that bad input is reported at once, only a binder makes it open the device. */
weir_status program_load(program *p);

/* Sets `device` and `executable`. */
weir_status program_prepare(program *p);

/* Waits for the device, and releases whatever has been set. It keeps the cause of a failure. */
void program_close(program *p);

#endif
