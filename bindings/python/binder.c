/* A custom call is known by its target, and any instruction by its name. */
#include "bindings/python/binder.h"

#include "bindings/python/call.h"

#include <weir/lower.h>

/* One pass of lowering. */
typedef struct lowering {
    wp_binder *binder;
    char *target;       /* Of the latest instruction. */
    PyObject *missing;  /* If not NULL, instructions with no function are bound, and noted here. */
    bool keep_converts; /* Except for those, which weir may be able to lower after all. */
} lowering;

/* Gives a borrowed reference, or NULL. It is called without the GIL. */
static PyObject *find_function(const wp_binder *binder, const char *name)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *function = PyDict_GetItemString(binder->calls, name);
    if (PyDict_GetItemString(binder->unused, name))
        PyDict_DelItemString(binder->unused, name);
    PyGILState_Release(state);
    return function;
}

/* The lines are the keys of a dict, which keeps their order and drops those that repeat. */
static weir_status note_missing(const lowering *pass, const weir_hlo_instruction_info *info)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *entry = PyUnicode_FromFormat("\n  %s: %s%s%s, line %zu", info->name, info->opcode,
                                           pass->target ? " of " : "",
                                           pass->target ? pass->target : "", info->line);
    const bool noted = entry && PyDict_SetItem(pass->missing, entry, Py_None) == 0;
    Py_XDECREF(entry);
    PyErr_Clear();
    PyGILState_Release(state);
    return noted ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status bind(void *user, const weir_hlo_instruction *instruction,
                        weir_hlo_binding *binding)
{
    lowering *pass = user;
    weir_hlo_instruction_info info = {sizeof info};
    WP_TRY(weir_hlo_instruction_describe(instruction, &info));
    weir_free(pass->target);
    pass->target = NULL;
    const weir_status status =
        weir_hlo_attribute_string(instruction, "custom_call_target", NULL, &pass->target, NULL);
    if (status != WEIR_OK && status != WEIR_NOT_FOUND)
        return status;
    const bool by_name = find_function(pass->binder, info.name) != NULL;
    const bool by_target = pass->target && find_function(pass->binder, pass->target);
    binding->kind = WEIR_THUNK_FOREIGN_CALL;
    binding->name = by_name ? NULL : pass->target;
    if (by_name || by_target)
        return WEIR_OK;
    if (!pass->missing || (pass->keep_converts && strcmp(info.opcode, "convert") == 0))
        return WEIR_NOT_FOUND;
    return note_missing(pass, &info);
}

static weir_status lower(const weir_hlo_module *module, lowering pass, weir_plan **out_plan)
{
    const weir_lower_options options = {sizeof options, bind, &pass};
    const weir_status status = weir_hlo_lower(module, &options, out_plan);
    weir_free(pass.target);
    return status;
}

/* Gives the lines for the instructions that need a function. If the module has other faults too,
 * they are those that were met until then. */
static PyObject *list_missing(wp_binder *binder, const weir_hlo_module *module)
{
    lowering pass = {binder, .missing = PyDict_New(), .keep_converts = true};
    weir_plan *plan = NULL;
    if (pass.missing && !WP_CALL(lower(module, pass, &plan))) {
        PyErr_Clear();
        PyDict_Clear(pass.missing);
        pass.keep_converts = false;
        if (!WP_CALL(lower(module, pass, &plan)))
            PyErr_Clear();
    }
    weir_plan_release(plan);
    return pass.missing;
}

static PyObject *describe_unused(const wp_binder *binder, const char *prefix)
{
    if (PyDict_Size(binder->unused) == 0)
        return PyUnicode_FromString("");
    PyObject *keys = PyDict_Keys(binder->unused);
    PyObject *text = keys ? PyUnicode_FromFormat("%sthese keys of `calls` are neither the name nor "
                                                 "the target of an instruction that computes: %R",
                                                 prefix, keys)
                          : NULL;
    Py_XDECREF(keys);
    return text;
}

/* Raises the library's refusal of the first instruction, with all the others. */
static void refuse(wp_binder *binder, const weir_hlo_module *module)
{
    PyObject *first = wp_exception(WEIR_UNSUPPORTED, "from_lowering");
    PyObject *missing = first ? list_missing(binder, module) : NULL;
    PyObject *nothing = missing ? PyUnicode_FromString("") : NULL;
    PyObject *lines = nothing ? PyUnicode_Join(nothing, missing) : NULL;
    PyObject *unused = lines ? describe_unused(binder, "\nAnd ") : NULL;
    if (unused && PyDict_Size(missing) == 0)
        PyErr_SetObject(PyExc_NotImplementedError, first);
    else if (unused)
        PyErr_Format(PyExc_NotImplementedError, "%S\n`calls` lacks %zd function%s in all:%U%U",
                     first, PyDict_Size(missing), wp_plural(PyDict_Size(missing)), lines, unused);
    Py_XDECREF(unused);
    Py_XDECREF(lines);
    Py_XDECREF(nothing);
    Py_XDECREF(missing);
    Py_XDECREF(first);
}

bool wp_binder_lower(wp_binder *binder, const char *text, size_t size, weir_plan **out_plan)
{
    weir_hlo_module *module;
    if (!WP_CALL(weir_hlo_read(text, size, NULL, &module)))
        return false;
    weir_status status;
    WP_RELEASE(status = lower(module, (lowering){binder}, out_plan));
    if (status == WEIR_UNSUPPORTED)
        refuse(binder, module);
    else
        wp_check(status);
    weir_hlo_module_release(module);
    return status == WEIR_OK;
}

weir_status wp_binder_resolve(void *binder, weir_device *Py_UNUSED(device), weir_thunk_kind kind,
                              const char *name, const void *Py_UNUSED(payload),
                              size_t Py_UNUSED(payload_size), weir_target *out_target)
{
    PyObject *function = find_function(binder, name);
    if (kind != WEIR_THUNK_FOREIGN_CALL)
        return weir_error_set(WEIR_UNSUPPORTED, 0, "Python can stand only for a foreign call");
    if (!function)
        return weir_error_set(WEIR_NOT_FOUND, 0, "calls has no function of that name");
    *out_target = (weir_target){.function = wp_call_python, .user = function};
    return WEIR_OK;
}

bool wp_binder_require_all_used(const wp_binder *binder)
{
    if (PyDict_Size(binder->unused) == 0)
        return true;
    PyObject *message = describe_unused(binder, "");
    if (message)
        PyErr_SetObject(PyExc_ValueError, message);
    Py_XDECREF(message);
    return false;
}
