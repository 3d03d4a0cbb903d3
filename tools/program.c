#include "tools/program.h"

#include "tools/command.h"
#include "tools/input.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <weir/wire.h>

enum {
    FIRST_LOOK = 1 << 16,
    LARGEST_UNRECOGNISED = 256 << 20
};

static bool is_binary(const input *in)
{
    const bool is_utf16 = in->size > 0 && (unsigned char)in->bytes[0] >= 0xfe;
    return !is_utf16 && memchr(in->bytes, '\0', in->size);
}

/* Some other binary, such as a model's weights, may be huge or endless: its start is enough for a
 * message. A small one is read whole, since a plan's fields may come in any order. */
static bool is_worth_reading(const input *in)
{
    return !is_binary(in) || weir_plan_recognize(in->bytes, in->size) ||
           (in->expected > 0 && in->expected <= LARGEST_UNRECOGNISED);
}

static weir_status read_module(const input *in, bool may_be_plan, weir_hlo_module **out_module)
{
    const weir_status status = weir_hlo_read(in->bytes, in->size, in->name, out_module);
    if (status == WEIR_MALFORMED && may_be_plan && is_binary(in))
        return fail(status, "%s. If it is a saved plan, its first bytes are damaged",
                    weir_error_message());
    return status;
}

static weir_status read_content(input *in, weir_hlo_module **out_module, weir_plan **out_plan)
{
    TRY(input_read(in, FIRST_LOOK));
    if (is_worth_reading(in))
        TRY(input_read(in, UINT32_MAX));
    if (!weir_plan_recognize(in->bytes, in->size))
        return read_module(in, out_plan != NULL, out_module);
    if (!out_plan)
        return fail(WEIR_INVALID_ARGUMENT,
                    "%s is a saved plan, not HLO text: give it to weir run or weir explain",
                    in->name);
    const weir_status status = weir_plan_decode(in->bytes, in->size, out_plan);
    return status == WEIR_OK ? WEIR_OK : fail(status, "%s: %s", in->name, weir_error_message());
}

weir_status program_read(const char *path, weir_hlo_module **out_module, weir_plan **out_plan)
{
    input in;
    TRY(input_open(path, &in));
    const weir_status status = read_content(&in, out_module, out_plan);
    input_close(&in);
    return status;
}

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

static weir_status bind_anything(void *user, const weir_hlo_instruction *instruction,
                                 weir_hlo_binding *binding)
{
    (void)user, (void)instruction, (void)binding;
    return WEIR_OK;
}

/* Adds a hint to the cause of a failure to lower, if a binder is all that the module lacks. */
static weir_status suggest_binder(const weir_hlo_module *module, weir_status status)
{
    const weir_lower_options options = {sizeof options, .bind = bind_anything};
    char cause[MESSAGE_CAPACITY];
    weir_plan *plan = NULL;
    snprintf(cause, sizeof cause, "%s", weir_error_message());
    const bool helps = weir_hlo_lower(module, &options, &plan) == WEIR_OK;
    weir_plan_release(plan);
    return fail(status, "%s%s", cause, helps ? ": name one with --bind" : "");
}

static weir_status lower(program *p, const weir_hlo_module *module)
{
    const weir_lower_options options = {sizeof options, .bind = p->binder.bind,
                                        .user = p->binder.user};
    const weir_status status = weir_hlo_lower(module, &options, &p->plan);
    return status == WEIR_UNSUPPORTED && !p->binder_path ? suggest_binder(module, status) : status;
}

weir_status program_load(program *p)
{
    weir_hlo_module *module = NULL;
    weir_status status = program_read(p->path, &module, p->is_for_saving ? NULL : &p->plan);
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
        (void)weir_device_drain(p->device);
    if (p->binder.release)
        p->binder.release(p->binder.user);
    weir_device_release(p->device);
    set_error("%s", cause);
}
