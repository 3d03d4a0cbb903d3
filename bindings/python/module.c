/* The module weir._weir. Its state is the process's, as weir's own is. */
#include "bindings/python/borrow.h"
#include "bindings/python/link.h"
#include "bindings/python/proxy.h"
#include "bindings/python/recent.h"
#include "bindings/python/xla.h"

#include <pthread.h>

static PyMethodDef functions[] = {
    {"devices", wp_list_devices, METH_NOARGS,
     "devices()\n--\n\n"
     "Return the names of the devices, GPUs first. Device(name) says why one is missing."},
    WP_METHOD("from_dlpack", wp_from_dlpack,
              "from_dlpack(x, /, *, device=None, copy=None)\n--\n\n"
              "Return a Tensor of any DLPack object or capsule, by the array API standard.\n\n"
              "It shares the memory, and is ready after the work now on the producer's current\n"
              "stream; the host does not wait for that. It is a copy if `copy` is True, or if it\n"
              "has to move to `device`, which `copy=False` forbids with BufferError."),
    WP_METHOD(
        "from_file", wp_from_file,
        "from_file(file, /, size, *, offset=0, cached=False, blocking=False)\n--\n\n"
        "Return a Tensor of `size` bytes of an open file, for copies to read or write.\n\n"
        "`file` is a descriptor or has fileno(), and may be closed afterwards. A writable file\n"
        "grows as far as needed. With `cached`, the page cache is never bypassed. With\n"
        "`blocking`, a copy of the file may wait for its stream, which makes it faster."),
    WP_METHOD(
        "empty", wp_empty,
        "empty(shape, dtype, *, device=None, pinned=False, packed=False, shared=False)\n--\n\n"
        "Allocate a contiguous Tensor on `device` or, pinned for it, on the host.\n\n"
        "`dtype` is a name such as 'bfloat16', or a type of NumPy, PyTorch or JAX. Elements\n"
        "narrower than a byte take one each, or share bytes if `packed`. The memory comes\n"
        "from the device's cache, and goes back there. With `shared` it is memory that\n"
        "multiprocessing can pass to another process, and by default on the host."),
    WP_METHOD("empty_cache", wp_empty_cache,
              "empty_cache(device=None)\n--\n\n"
              "Give the idle memory in weir's caches, pinned too, back to the driver.\n\n"
              "Without a `device`, that of every device that is open."),
    WP_METHOD("pin", wp_pin,
              "pin(x, /, device=None)\n--\n\n"
              "Pin host memory where it is, and return a Tensor of it.\n\n"
              "`x` is a DLPack object, or has bytes as an mmap does and then gives uint8. It is\n"
              "kept and stays pinned until shortly after the Tensor and the work on it are gone."),
    WP_METHOD("compile", wp_compile,
              "compile(program, /, device=None, *, calls=None, in_order=False)\n--\n\n"
              "Fuse and schedule HLO text, or the bytes of a saved plan, for Stream.run().\n\n"
              "It also takes jax.jit(f).lower(...), or that compiled. A run then takes f's\n"
              "arguments, but for the static ones, and returns f's structure.\n\n"
              "weir moves data and computes only indices. `calls` maps the name of any other\n"
              "instruction, or a custom call's target, to function(stream, *operands, *results),\n"
              "which a run calls with Tensors so that it enqueues the work on that stream.\n"
              "It writes the results and returns nothing; the operands are read-only.\n"
              "`in_order` turns fusion and scheduling off."),
    {"_close", wp_close, METH_NOARGS, "_close()\n--\n\nStop calling Python from weir's threads."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "weir._weir", "The C part of weir.", -1,
                                 functions};

static void start_afresh(void)
{
    wp_interpreter_reset_after_fork();
    wp_devices_forget_after_fork();
    wp_proxies_forget_after_fork();
    wp_recent_forget_after_fork();
}

static bool fill(PyObject *module)
{
    wp_class *const classes[] = {&wp_device_class, &wp_stream_class,     &wp_event_class,
                                 &wp_tensor_class, &wp_executable_class, &wp_pages_class,
                                 &wp_trace_class,  &wp_prefetcher_class, &wp_link_class};
    for (size_t i = 0; i < WP_COUNT(classes); i++) {
        classes[i]->type = (PyTypeObject *)PyType_FromSpec(&classes[i]->spec);
        if (!classes[i]->type || PyModule_AddType(module, classes[i]->type) != 0)
            return false;
    }
    return wp_import_helpers() && wp_borrow_prepare() && wp_xla_add(module) &&
           PyModule_AddFunctions(module, wp_ipc_functions) == 0 &&
           PyModule_AddStringConstant(module, "__version__", weir_version()) == 0 &&
           (pthread_atfork(NULL, NULL, start_afresh) == 0 || PyErr_NoMemory());
}

PyMODINIT_FUNC PyInit__weir(void);

PyMODINIT_FUNC PyInit__weir(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
