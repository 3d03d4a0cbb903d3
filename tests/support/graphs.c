#include "tests/support/graphs.h"

#include "hal/core/device.h"
#include "tests/support/tap.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum {
    CAPTURE_GLOBAL = 0,
    CUDA_12 = 12000 /* The release whose prototypes are used. */
};

/* CUDA's names and HIP's differ only in their prefix. */
typedef unsigned StreamBeginCapture(void *stream, unsigned mode);
typedef unsigned StreamEndCapture(void *stream, void **out_recording);
typedef unsigned StreamSynchronize(void *stream);
typedef unsigned GraphInstantiateWithFlags(void **out_graph, void *recording, uint64_t flags);
typedef unsigned GraphDestroy(void *recording);
typedef unsigned GraphLaunch(void *graph, void *stream);
typedef unsigned GraphExecDestroy(void *graph);

static driver_entry *find_exported(const char *library_name, const char *name)
{
    void *library = dlopen(library_name, RTLD_NOW | RTLD_NOLOAD);
    void *address = library ? dlsym(library, name) : NULL;
    driver_entry *function;
    memcpy((void *)&function, (void *)&address, sizeof function);
    if (library)
        dlclose(library);
    return function;
}

static driver_entry *find_in_cuda(const char *name)
{
    typedef unsigned finder(const char *, driver_entry **, int version, uint64_t flags, void *);
    const uint64_t legacy_stream = 1;
    finder *find = (finder *)find_exported("libcuda.so.1", "cuGetProcAddress_v2");
    driver_entry *function = NULL;
    CHECK(find && find(name, &function, CUDA_12, legacy_stream, NULL) == 0);
    return function;
}

static driver_entry *find_in_hip(const char *name)
{
    static const char *const libraries[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                            "libamdhip64.so.5"};
    driver_entry *function = NULL;
    for (size_t i = 0; !function && i < sizeof libraries / sizeof *libraries; i++)
        function = find_exported(libraries[i], name);
    return function;
}

driver_entry *driver_function(const weir_device *device, const char *stem)
{
    const bool is_cuda = strcmp(device->backend->name, "cuda") == 0;
    char name[64];
    (void)snprintf(name, sizeof name, "%s%s", is_cuda ? "cu" : "hip", stem);
    driver_entry *function = is_cuda ? find_in_cuda(name) : find_in_hip(name);
    if (!function)
        FAIL("the driver of %s lacks %s", device->name, name);
    return function;
}

/* Only makes the device current: weir's own scope would relax the thread's mode of capture too. */
#define CALL(device, stem, ...)                                                                    \
    do {                                                                                           \
        stem *const function = (stem *)driver_function(device, #stem);                             \
        void *previous;                                                                            \
        CHECK_OK((device)->backend->enter((device)->native, &previous));                           \
        const unsigned result = function(__VA_ARGS__);                                             \
        (device)->backend->leave((device)->native, previous);                                      \
        tap_check_equal(__FILE__, __LINE__, #stem, result, 0);                                     \
    } while (0)

void begin_capture(weir_device *device, void *stream)
{
    CALL(device, StreamBeginCapture, stream, CAPTURE_GLOBAL);
}

void *end_capture(weir_device *device, void *stream)
{
    void *recording;
    void *graph;
    CALL(device, StreamEndCapture, stream, &recording);
    CALL(device, GraphInstantiateWithFlags, &graph, recording, 0);
    CALL(device, GraphDestroy, recording);
    return graph;
}

void discard_capture(weir_device *device, void *stream)
{
    void *recording;
    CALL(device, StreamEndCapture, stream, &recording);
    CALL(device, GraphDestroy, recording);
}

void replay_graph(weir_device *device, void *graph, void *stream)
{
    CALL(device, GraphLaunch, graph, stream);
    CALL(device, StreamSynchronize, stream);
}

void destroy_graph(weir_device *device, void *graph)
{
    CALL(device, GraphExecDestroy, graph);
}
