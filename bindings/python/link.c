/* weir._weir.Link, on which weir.torch.Link stands, and Stream.send and Stream.receive. */
#include "bindings/python/link.h"

#include "bindings/python/pages.h"

typedef struct wp_link {
    PyObject base;
    weir_link *handle;  /* NULL once it is closed. */
    PyObject *function; /* The transport, unless that is NCCL. */
    size_t calls;       /* That are using the handle, without the GIL. */
} wp_link;

typedef struct transfer_request {
    weir_link *link;
    bool receiving;
    bool submitted; /* weir has had it, and has counted it or not. */
    weir_payload payload;
} transfer_request;

/* Gives weir the text of the exception that is set, which the caller then raises. */
static weir_status pass_on_exception(void)
{
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = PyObject_Repr(value);
    const char *cause = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    const weir_status status = weir_error_set(WEIR_IO_ERROR, 0, cause ? cause : "it raised");
    Py_XDECREF(text);
    PyErr_Restore(type, value, traceback);
    return status;
}

/* Both are writable, since PyTorch warns of any other. */
static PyObject *lend(const void *bytes, size_t size)
{
    return size > 0 ? PyMemoryView_FromMemory((char *)bytes, (Py_ssize_t)size, PyBUF_WRITE)
                    : Py_NewRef(Py_None);
}

static weir_status exchange(void *function, const weir_exchange *messages)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallFunction(function, "NN", lend(messages->send, messages->send_size),
                              lend(messages->receive, messages->receive_size));
    const weir_status status = result ? WEIR_OK : pass_on_exception();
    Py_XDECREF(result);
    PyGILState_Release(state);
    return status;
}

static bool connect_by_function(wp_link *self, weir_device *device, PyObject *function,
                                const weir_link_options *options, weir_link **out_link)
{
    const weir_transport transport = {sizeof transport, 0, function, exchange};
    self->function = Py_NewRef(function);
    return WP_CALL(weir_link_create(device, &transport, options, out_link));
}

static bool connect_by_nccl(weir_device *device, PyObject *bytes, int rank,
                            const weir_link_options *options, weir_link **out_link)
{
    weir_nccl_id id;
    if (PyBytes_Size(bytes) != sizeof id)
        return wp_fail(PyExc_ValueError, "an id has %zu bytes", sizeof id);
    memcpy(&id, PyBytes_AsString(bytes), sizeof id);
    return WP_CALL(weir_link_connect_nccl(device, &id, rank, options, out_link));
}

static int initialise(wp_link *self, PyObject *args, PyObject *kwargs)
{
    weir_link_options options = {sizeof options};
    weir_link *handle = NULL;
    wp_device *device;
    PyObject *transport;
    int rank = 0;
    const bool connected =
        wp_parse(args, kwargs, "O&O|$iO&O&:Link",
                 WP_KEYWORDS("", "", "rank", "staging_bytes", "timeout"), wp_to_device, &device,
                 &transport, &rank, wp_to_size, &options.staging_bytes, wp_to_timeout,
                 &options.timeout_ns) &&
        ((!self->handle && !self->function) || wp_fail(PyExc_ValueError, "a link connects once")) &&
        (PyBytes_Check(transport)
             ? connect_by_nccl(device->handle, transport, rank, &options, &handle)
             : connect_by_function(self, device->handle, transport, &options, &handle));
    if (connected)
        self->handle = handle;
    return connected ? 0 : -1;
}

static void end(wp_link *self)
{
    weir_link *handle = self->handle;
    self->handle = NULL;
    WP_RELEASE(weir_link_destroy(handle));
    Py_CLEAR(self->function);
}

static PyObject *close_link(wp_link *self, PyObject *Py_UNUSED(unused))
{
    if (self->calls > 0)
        return PyErr_Format(PyExc_RuntimeError, "another thread is sending or receiving");
    end(self);
    Py_RETURN_NONE;
}

static void destroy(wp_link *self)
{
    end(self);
    wp_free(self);
}

static PyObject *create_nccl_id(PyObject *Py_UNUSED(unused), PyObject *name)
{
    wp_device *device;
    weir_nccl_id id;
    return wp_to_device(name, &device) && WP_CALL(weir_nccl_create_id(device->handle, &id))
               ? PyBytes_FromStringAndSize(id.bytes, sizeof id)
               : NULL;
}

static bool select_views(wp_operation *operation, PyObject *memory, bool written,
                         weir_payload *payload)
{
    const bool is_list = PyList_Check(memory) || PyTuple_Check(memory);
    PyObject *tensors = is_list ? PySequence_Tuple(memory) : PyTuple_Pack(1, memory);
    payload->view_count = tensors ? (size_t)PyTuple_Size(tensors) : 0;
    weir_view *views = tensors ? wp_allocate(payload->view_count, sizeof *views) : NULL;
    bool read = (payload->views = views) != NULL;
    for (size_t i = 0; read && i < payload->view_count; i++) {
        const wp_tensor *tensor =
            wp_operation_borrow(operation, PyTuple_GetItem(tensors, (Py_ssize_t)i), written);
        read = tensor && (!(tensor->info.flags & WEIR_TENSOR_PACKED) ||
                          wp_fail(PyExc_TypeError,
                                  "the elements of %R share bytes; view it as uint8", tensor));
        if (read)
            views[i] = tensor->info.view;
        else if (is_list)
            wp_blame("tensor %zu", i);
    }
    Py_XDECREF(tensors);
    return read;
}

/* The views are the operation's last operands. */
static bool list_types(const wp_operation *operation, PyObject *convert, weir_payload *payload)
{
    weir_tensor_info sent = {0};
    weir_type *types = wp_allocate(payload->view_count, sizeof *types);
    payload->types = types;
    for (size_t i = 0; types && i < payload->view_count; i++)
        types[i] =
            operation->operands[operation->count - payload->view_count + i].tensor->info.shape.type;
    if (PyBool_Check(convert))
        return wp_fail(PyExc_TypeError, "convert names the type in which elements travel");
    if (convert != Py_None && !wp_to_type(convert, &sent))
        return wp_blame("convert");
    payload->convert = sent.shape.type;
    return types != NULL;
}

/* An empty selection goes as an empty payload, since to weir a count of 0 means all layers. */
static weir_status enqueue(weir_stream *stream, void *argument)
{
    transfer_request *request = argument;
    const weir_payload nothing = {sizeof nothing};
    request->submitted = true;
    return (request->receiving ? weir_stream_receive : weir_stream_send)(
        stream, request->link, request->payload.view_count > 0 ? &request->payload : &nothing);
}

static bool argument_is_wrong(void)
{
    PyObject *const kinds[] = {PyExc_TypeError,     PyExc_ValueError,  PyExc_IndexError,
                               PyExc_OverflowError, PyExc_BufferError, PyExc_NotImplementedError};
    for (size_t i = 0; i < WP_COUNT(kinds); i++)
        if (PyErr_ExceptionMatches(kinds[i]))
            return true;
    return false;
}

/* Counts a transfer that has failed on its way to weir, for example in the wait for a tensor's
 * producer. The exception stays set. */
static void skip(weir_stream *stream, weir_link *link)
{
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    (void)pass_on_exception();
    PyErr_Fetch(&type, &value, &traceback);
    (void)WP_CALL(weir_stream_skip_transfer(stream, link, weir_error_message()));
    PyErr_Restore(type, value, traceback);
}

static PyObject *transfer(PyObject *self, PyObject *args, PyObject *kwargs, bool receiving)
{
    wp_selection given = {NULL, Py_None, Py_None, Py_None, Py_None};
    PyObject *convert = Py_None;
    wp_link *link;
    if (!wp_parse(args, kwargs, receiving ? "O!O|O$OOOO:receive" : "O!O|O$OOOO:send",
                  WP_KEYWORDS("", "", "pages", "slots", "count", "layers", "convert"),
                  wp_link_class.type, &link, &given.memory, &given.pages, &given.slots,
                  &given.count, &given.layers, &convert))
        return NULL;
    if (!link->handle)
        return PyErr_Format(PyExc_ValueError, "the link is closed");
    const bool paged = wp_is(given.memory, &wp_pages_class) || given.pages != Py_None ||
                       given.slots != Py_None || given.count != Py_None || given.layers != Py_None;
    wp_operation operation = {(wp_stream *)self};
    transfer_request request = {link->handle, receiving, .payload = {sizeof request.payload}};
    weir_payload *payload = &request.payload;
    link->calls++;
    const bool done = (paged ? wp_select_pages(&operation, &given, receiving, payload)
                             : select_views(&operation, given.memory, receiving, payload)) &&
                      list_types(&operation, convert, payload) &&
                      wp_operation_perform(&operation, enqueue, &request);
    if (!done && !request.submitted && !argument_is_wrong())
        skip(operation.stream->handle, request.link);
    link->calls--;
    WP_RELEASE(weir_pages_release(payload->pages));
    free((void *)payload->table.entries);
    free((void *)payload->views);
    free((void *)payload->types);
    wp_operation_free(&operation);
    return wp_none_if(done);
}

PyObject *wp_stream_send(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return transfer(self, args, kwargs, false);
}

PyObject *wp_stream_receive(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return transfer(self, args, kwargs, true);
}

static PyMethodDef methods[] = {
    {"close", WP_FUNCTION(close_link), METH_NOARGS,
     "close($self, /)\n--\n\nWait until the link's transfers are over, and free it."},
    {"_create_nccl_id", create_nccl_id, METH_O | METH_STATIC,
     "_create_nccl_id(device, /)\n--\n\nReturn the bytes of a new ncclUniqueId."},
    {NULL},
};

static const char documentation[] =
    "Link(device, transport, /, *, rank=0, staging_bytes=0, timeout=0)\n--\n\n"
    "The calls of weir_link(3). It is internal to the package.\n\n"
    "`transport` is the bytes of an ncclUniqueId, or function(send, receive), which gets a\n"
    "memoryview or None for each, and must not keep them.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation}, {Py_tp_new, PyType_GenericNew}, {Py_tp_init, initialise},
    {Py_tp_dealloc, destroy},           {Py_tp_methods, methods},       {0},
};

wp_class wp_link_class = {
    {"weir._weir.Link", sizeof(wp_link), 0, WP_TYPE_FLAGS | Py_TPFLAGS_BASETYPE, slots}};
