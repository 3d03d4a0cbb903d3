/* weir.Device. */
#include "bindings/python/dlpack.h"
#include "bindings/python/objects.h"

#include <weir/debug.h>

static wp_device *devices;

wp_device *wp_device_of(weir_device *handle)
{
    for (wp_device *device = devices; device; device = device->next)
        if (device->handle == handle)
            return device;
    int64_t is_host = 0;
    if (!wp_start_collector() ||
        !wp_check(weir_device_query(handle, WEIR_DEVICE_HAS_HOST_MEMORY, &is_host)))
        return NULL;
    wp_device *device = wp_new(wp_device_class.type);
    if (!device)
        return NULL;
    device->handle = weir_device_retain(handle);
    device->is_host = is_host;
    device->next = devices;
    devices = device;
    return device;
}

static wp_device *adopt(weir_device *handle)
{
    wp_device *device = wp_device_of(handle);
    WP_RELEASE(weir_device_release(handle));
    return device;
}

wp_device *wp_device_of_label(weir_dlpack_device label)
{
    weir_dlpack_device own;
    for (wp_device *device = devices; device; device = device->next)
        if (weir_device_to_dlpack(device->handle, WEIR_MEMORY_DEVICE, &own) == WEIR_OK &&
            own.type == label.type && own.id == label.id)
            return device;
    weir_device *handle;
    return WP_EXCHANGE(weir_device_open_dlpack(label, &handle)) ? adopt(handle) : NULL;
}

wp_device *wp_host_device(void)
{
    return wp_device_of_label((weir_dlpack_device){WP_DL_CPU, 0});
}

static wp_device *open_device(PyObject *object, bool check_races)
{
    const weir_device_options options = {sizeof options, check_races ? WEIR_DEVICE_CHECK_RACES : 0};
    PyObject *name = PyObject_CallMethod(wp_frameworks, "device_name", "(O)", object);
    const char *text;
    weir_device *handle;
    const bool opened =
        name && PyArg_Parse(name, "z", &text) && WP_CALL(weir_device_open(text, &options, &handle));
    Py_XDECREF(name);
    return opened ? adopt(handle) : NULL;
}

int wp_to_device(PyObject *object, void *out_device)
{
    wp_device *device =
        wp_is(object, &wp_device_class) ? (wp_device *)object : open_device(object, false);
    *(wp_device **)out_device = device;
    return device != NULL;
}

wp_device *wp_first_device(void)
{
    return devices;
}

bool wp_any_gpu_is_open(void)
{
    const wp_device *device = devices;
    while (device && device->is_host)
        device = device->next;
    return device != NULL;
}

void wp_devices_forget_after_fork(void)
{
    devices = NULL;
}

PyObject *wp_list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && i < weir_backend_count(); i++) {
        const char *backend = weir_backend_name(i);
        int count = 0;
        WP_RELEASE(weir_backend_count_devices(backend, &count)); /* Opening one says why not. */
        for (int ordinal = 0; names && ordinal < count; ordinal++) {
            PyObject *name = PyUnicode_FromFormat(strcmp(backend, "host") == 0 ? "%s" : "%s:%d",
                                                  backend, ordinal);
            if (!name || PyList_Append(names, name) != 0)
                Py_CLEAR(names);
            Py_XDECREF(name);
        }
    }
    return names;
}

static PyObject *create(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    PyObject *name = Py_None;
    int check_races = false;
    if (!wp_parse(args, kwargs, "|O$p:Device", WP_KEYWORDS("name", "check_races"), &name,
                  &check_races))
        return NULL;
    return Py_XNewRef((PyObject *)open_device(name, check_races));
}

static weir_device *handle_of(PyObject *self)
{
    return ((wp_device *)self)->handle;
}

static PyObject *to_text(PyObject *self)
{
    return wp_from_text(weir_device_name(handle_of(self)));
}

static PyObject *represent(PyObject *self)
{
    return PyUnicode_FromFormat("weir.Device('%S')", self);
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure))
{
    return to_text(self);
}

static PyObject *get_number(PyObject *self, void *key)
{
    int64_t value;
    return WP_CALL(weir_device_query(handle_of(self), (weir_device_key)(uintptr_t)key, &value))
               ? PyLong_FromLongLong(value)
               : NULL;
}

static PyObject *get_text(PyObject *self, void *key)
{
    const char *text;
    return wp_check(
               weir_device_query_text(handle_of(self), (weir_device_text_key)(uintptr_t)key, &text))
               ? wp_from_text(text)
               : NULL;
}

static PyObject *enable_peer(PyObject *self, PyObject *object)
{
    wp_device *peer;
    return wp_none_if(wp_to_device(object, &peer) &&
                      WP_CALL(weir_device_enable_peer(handle_of(self), peer->handle)));
}

static PyObject *take_races(PyObject *self, PyObject *Py_UNUSED(unused))
{
    char *reports;
    size_t count;
    if (!WP_CALL(weir_device_take_races(handle_of(self), &reports, &count)))
        return NULL;
    PyObject *text = wp_from_text(reports);
    weir_free(reports);
    PyObject *lines = text ? PyUnicode_Splitlines(text, false) : NULL;
    Py_XDECREF(text);
    return lines;
}

static PyGetSetDef properties[] = {
    {"name", get_name, NULL, "The name that opens it, such as 'cuda:0'."},
    {"backend", get_text, NULL, "'cuda', 'hip' or 'host'.", (void *)WEIR_DEVICE_BACKEND},
    {"index", get_number, NULL, "The N of 'cuda:N'.", (void *)WEIR_DEVICE_ORDINAL},
    {"product", get_text, NULL, "Such as 'NVIDIA H200'.", (void *)WEIR_DEVICE_PRODUCT},
    {"architecture", get_text, NULL, "Such as 'sm_90'.", (void *)WEIR_DEVICE_ARCHITECTURE},
    {"copy_kernels", get_text, NULL, "Which copy kernels are in use, or why there are none.",
     (void *)WEIR_DEVICE_COPY_KERNELS},
    {"total_memory", get_number, NULL, "In bytes.", (void *)WEIR_DEVICE_TOTAL_MEMORY},
    {"free_memory", get_number, NULL, "In bytes, now.", (void *)WEIR_DEVICE_FREE_MEMORY},
    {NULL},
};

static PyMethodDef methods[] = {
    {"enable_peer", enable_peer, METH_O,
     "enable_peer($self, peer, /)\n--\n\n"
     "Let copies on this device reach the memory of `peer` directly."},
    WP_METHOD("record_host_use", wp_device_record_host_use,
              "record_host_use($self, /, reads=(), writes=(), name=None)\n--\n\n"
              "Tell the race checker of tensors that this thread is about to read or write.\n\n"
              "Raises RaceError if work that the host has not waited for conflicts with that."),
    {"take_races", take_races, METH_NOARGS,
     "take_races($self, /)\n--\n\n"
     "Return the race checker's reports that were not taken before."},
    {NULL},
};

static const char documentation[] =
    "Device(name=None, *, check_races=False)\n--\n\n"
    "A GPU, or the host's processors.\n\n"
    "`name` is 'cuda:N', 'hip:N', 'host', 'cpu' or a torch.device; None is the first GPU, else\n"
    "the host. A name can stand for a Device in any call. Each device has one object, and stays\n"
    "open until the process ends.\n\n"
    "`check_races` switches the race checker on for good. Once it has found unordered accesses,\n"
    "the next call that waits raises RaceError.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation},
    {Py_tp_new, create},
    {Py_tp_str, to_text},
    {Py_tp_repr, represent},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

wp_class wp_device_class = {{"weir.Device", sizeof(wp_device), 0, WP_TYPE_FLAGS, slots}};
