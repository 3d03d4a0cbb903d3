/* PJRT_Client: the devices of one backend, and the options that choose them. */
#include "bindings/pjrt/device.h"
#include "bindings/pjrt/loan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SETTING_CAPACITY = 64
};

typedef struct client {
    char backend[SETTING_CAPACITY];
    char platform[SETTING_CAPACITY];
    char version[2 * SETTING_CAPACITY];
    size_t device_count;
    wr_pjrt_device **devices;
    wr_pjrt_memory **memories;
} client;

/* Gives NULL if the option is absent. Unknown ones are never looked at: JAX passes its own. */
static weir_status find_option(const wr_pjrt_create_args *args, const char *name, int type,
                               const wr_pjrt_option **out_option)
{
    *out_option = NULL;
    for (size_t i = 0; args->options && i < args->option_count; i++) {
        const wr_pjrt_option *option = &args->options[i];
        if (option->name_size != strlen(name) || memcmp(option->name, name, option->name_size) != 0)
            continue;
        if (option->type != type)
            return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the option %s must be %s", name,
                                type == WR_PJRT_STRING ? "a string" : "a list of integers");
        *out_option = option;
    }
    return WEIR_OK;
}

/* An option comes before the environment. With neither, `setting` stays empty. */
static weir_status read_setting(const wr_pjrt_create_args *args, const char *name,
                                const char *variable, char setting[SETTING_CAPACITY])
{
    const wr_pjrt_option *option;
    WR_PJRT_TRY(find_option(args, name, WR_PJRT_STRING, &option));
    const char *text = option ? option->string : getenv(variable);
    if (!text)
        return WEIR_OK;
    const size_t length = option ? option->count : strlen(text);
    if (length >= SETTING_CAPACITY)
        return wr_pjrt_fail(WEIR_LIMIT_EXCEEDED, "%s has %zu characters, and the limit is %d",
                            option ? name : variable, length, SETTING_CAPACITY - 1);
    (void)snprintf(setting, SETTING_CAPACITY, "%.*s", (int)length, text);
    return WEIR_OK;
}

static const char *first_gpu_backend(void)
{
    static const char *const gpus[] = {"cuda", "hip"};
    for (size_t i = 0; i < sizeof gpus / sizeof *gpus; i++) {
        int count;
        if (weir_backend_count_devices(gpus[i], &count) == WEIR_OK)
            return gpus[i];
    }
    return NULL;
}

/* JAX tells from the name what kind of memory it hands to others, so these are XLA's. */
static const char *platform_of(const char *backend)
{
    if (strcmp(backend, "host") == 0)
        return "cpu";
    return strcmp(backend, "hip") == 0 ? "rocm" : backend;
}

static weir_status choose_names(client *self, const wr_pjrt_create_args *args)
{
    WR_PJRT_TRY(read_setting(args, "backend", "WEIR_PJRT_BACKEND", self->backend));
    WR_PJRT_TRY(read_setting(args, "platform_name", "WEIR_PJRT_PLATFORM", self->platform));
    if (!*self->backend) {
        const char *gpu = first_gpu_backend();
        (void)snprintf(self->backend, sizeof self->backend, "%s", gpu ? gpu : "host");
    }
    if (!*self->platform) {
        const char *platform = platform_of(self->backend);
        memcpy(self->platform, platform, strlen(platform) + 1);
    }
    /* JAX looks for the platform's name in its version too. */
    (void)snprintf(self->version, sizeof self->version, "weir %s as %s", weir_version(),
                   self->platform);
    return WEIR_OK;
}

static bool is_listed(const wr_pjrt_option *list, int ordinal)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->integers[i] == ordinal)
            return true;
    return false;
}

static weir_status open_devices(client *self, const wr_pjrt_create_args *args)
{
    const wr_pjrt_option *visible;
    int count;
    WR_PJRT_TRY(find_option(args, "visible_devices", WR_PJRT_INTEGERS, &visible));
    WR_PJRT_TRY(weir_backend_count_devices(self->backend, &count));
    for (size_t i = 0; visible && i < visible->count; i++)
        if (visible->integers[i] < 0 || visible->integers[i] >= count)
            return wr_pjrt_fail(WEIR_NOT_FOUND, "visible_devices has %" PRId64 ", but %s has %d",
                                visible->integers[i], self->backend, count);
    self->devices = wr_pjrt_allocate((size_t)count, sizeof *self->devices);
    self->memories = wr_pjrt_allocate((size_t)count, WR_PJRT_MEMORIES * sizeof *self->memories);
    if (!self->devices || !self->memories)
        return WEIR_OUT_OF_MEMORY;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        wr_pjrt_device *device;
        if (visible && !is_listed(visible, ordinal))
            continue;
        WR_PJRT_TRY(wr_pjrt_device_open(self->backend, ordinal, self->platform, &device));
        memcpy(&self->memories[self->device_count * WR_PJRT_MEMORIES], device->memory_list,
               sizeof device->memory_list);
        self->devices[self->device_count++] = device;
    }
    return WEIR_OK;
}

static void destroy(client *self)
{
    for (size_t i = 0; i < self->device_count; i++) {
        wr_pjrt_loans_settle(self->devices[i]);
        wr_pjrt_device_close(self->devices[i]);
    }
    free(self->devices);
    free(self->memories);
    free(self);
}

weir_status wr_pjrt_Client_Create(wr_pjrt_create_args *args)
{
    client *self = wr_pjrt_allocate(1, sizeof *self);
    if (!self)
        return WEIR_OUT_OF_MEMORY;
    weir_status status = choose_names(self, args);
    if (status == WEIR_OK)
        status = open_devices(self, args);
    if (status == WEIR_OK)
        args->result = self;
    else
        destroy(self);
    return status;
}

weir_status wr_pjrt_Client_Destroy(wr_pjrt_object_args *args)
{
    if (args->object)
        destroy(args->object);
    return WEIR_OK;
}

weir_status wr_pjrt_Client_PlatformName(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_text(args, ((const client *)args->object)->platform);
}

weir_status wr_pjrt_Client_PlatformVersion(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_text(args, ((const client *)args->object)->version);
}

weir_status wr_pjrt_Client_ProcessIndex(wr_pjrt_int_args *args)
{
    args->result = 0;
    return WEIR_OK;
}

weir_status wr_pjrt_Client_Devices(wr_pjrt_list_args *args)
{
    const client *self = args->object;
    return wr_pjrt_give_list(args, self->devices, self->device_count);
}

weir_status wr_pjrt_Client_AddressableDevices(wr_pjrt_list_args *args)
{
    return wr_pjrt_Client_Devices(args);
}

weir_status wr_pjrt_Client_AddressableMemories(wr_pjrt_list_args *args)
{
    const client *self = args->object;
    return wr_pjrt_give_list(args, self->memories, self->device_count * WR_PJRT_MEMORIES);
}

weir_status wr_pjrt_Client_LookupDevice(wr_pjrt_lookup_args *args)
{
    const client *self = args->object;
    for (size_t i = 0; i < self->device_count; i++) {
        if (self->devices[i]->id == args->id) {
            args->result = self->devices[i];
            return WEIR_OK;
        }
    }
    return wr_pjrt_fail(WEIR_NOT_FOUND, "the client has no device %s:%d", self->backend, args->id);
}

weir_status wr_pjrt_Client_LookupAddressableDevice(wr_pjrt_lookup_args *args)
{
    return wr_pjrt_Client_LookupDevice(args);
}

weir_status wr_pjrt_Client_Compile(wr_pjrt_object_args *args)
{
    (void)args;
    return wr_pjrt_fail(WEIR_UNSUPPORTED,
                        "weir's plugin moves and shares buffers, but does not compile: move the "
                        "array to another platform to compute with it");
}
