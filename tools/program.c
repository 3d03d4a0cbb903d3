#include "tools/program.h"

#include "tools/command.h"
#include "tools/input.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

static weir_status need_device(program *p)
{
    const weir_device_options options = {sizeof options,
                                         p->checks_races ? WEIR_DEVICE_CHECK_RACES : 0};
    return p->device ? WEIR_OK : open_device(p->device_name, &options, &p->device);
}

/* The library stays loaded: threads or exit handlers that it set up may outlive the run. */
static weir_status open_binder(program *p)
{
    /* Without a slash, dlopen() would search the system's folders in place of the current one. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", strchr(p->binder_path, '/') ? "" : "./", p->binder_path);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(WEIR_NOT_FOUND, "cannot load the binder: %s", dlerror());
    void *symbol = dlsym(library, WEIR_BINDER_SYMBOL);
    if (!symbol)
        return fail(WEIR_NOT_FOUND, "%s does not define %s, the entry point in <weir/lower.h>",
                    p->binder_path, WEIR_BINDER_SYMBOL);
    weir_binder_open_fn open;
    memcpy(&open, &symbol, sizeof open);
    if (!p->is_for_saving)
        TRY(need_device(p));
    weir_binder binder = {sizeof binder};
    set_error("it gave no cause");
    const weir_status status = open(p->device, &binder);
    if (status != WEIR_OK)
        return fail(status, "%s: %s: %s", p->binder_path, weir_status_name(status),
                    weir_error_message());
    p->binder = binder;
    return WEIR_OK;
}

static weir_status lower(program *p, const weir_hlo_module *module)
{
    const weir_lower_options options = {sizeof options, .bind = p->binder.bind,
                                        .user = p->binder.user};
    return weir_hlo_lower(module, &options, &p->plan);
}

weir_status program_load(program *p)
{
    input in;
    TRY(input_open(p->path, &in));
    weir_hlo_module *module = NULL;
    weir_status status = input_read_program(&in, &module, p->is_for_saving ? NULL : &p->plan);
    input_close(&in);
    if (status == WEIR_OK && p->binder_path)
        status = open_binder(p);
    if (status == WEIR_OK && module)
        status = lower(p, module);
    weir_hlo_module_release(module);
    return status;
}

weir_status program_prepare(program *p)
{
    TRY(need_device(p));
    const weir_prepare_options options = {sizeof options, .resolve = p->binder.resolve,
                                          .user = p->binder.user};
    return weir_plan_prepare(p->plan, p->device, &options, &p->executable);
}

void program_close(program *p)
{
    char cause[MESSAGE_CAPACITY];
    snprintf(cause, sizeof cause, "%s", weir_error_message());
    weir_executable_release(p->executable);
    weir_plan_release(p->plan);
    if (p->device) /* A failure that it returns has reached the run already. */
        weir_device_drain(p->device);
    if (p->binder.release)
        p->binder.release(p->binder.user);
    weir_device_release(p->device);
    set_error("%s", cause);
}
