/* The plugin's table, its options, and its devices and memories. */
#include "tests/pjrt/caller.h"
#include "tests/support/minimal.h"

#include <stdlib.h>
#include <string.h>

static const char *ask_text(wr_pjrt_entry_number position, void *object)
{
    const wr_pjrt_list_args text = ask_list(position, object);
    CHECK_EQUAL(text.count, strlen(text.items));
    return text.items;
}

static weir_status create(const wr_pjrt_option *options, size_t count, void **out_client)
{
    wr_pjrt_create_args args = {.options = options, .option_count = count};
    const weir_status status = CALL(Client_Create, args);
    *out_client = args.result;
    return status;
}

#define NEEDED(position, name, shape, last) [position] = WR_PJRT_END(wr_pjrt_##shape##_args, last),
static const size_t needed[WR_PJRT_ENTRIES] = {WR_PJRT_CALLS(NEEDED)};

static void every_slot_refuses_short_arguments_or_is_unimplemented(void)
{
    CHECK_EQUAL(GetPjrtApi()->head.struct_size, 1120);
    for (size_t position = 0; position < WR_PJRT_ENTRIES; position++) {
        size_t only_the_size;
        tap_context("position %zu", position);
        CHECK(entry_at(position));
        if (needed[position])
            CHECK_FAILS(call_entry(entry_at(position), &only_the_size, needed[position] - 1),
                        WEIR_INVALID_ARGUMENT, "struct_size");
        else
            CHECK_FAILS(call_entry(entry_at(position), &only_the_size, sizeof only_the_size),
                        WEIR_UNSUPPORTED, "only moves and shares");
    }
}

static void the_extension_checks_its_arguments(void)
{
    const wr_pjrt_stream_extension *extension = (const void *)GetPjrtApi()->head.extensions;
    size_t only_the_size;
    intptr_t handle;
    CHECK_FAILS(call_entry(extension->get_stream, &only_the_size, 23), WEIR_INVALID_ARGUMENT,
                "is 23, and must be at least 24");
    CHECK_FAILS(call_entry(extension->wait_stream, &only_the_size, 23), WEIR_INVALID_ARGUMENT,
                "is 23, and must be at least 24");
    CHECK_FAILS(take_error(extension->wait_stream(NULL)), WEIR_INVALID_ARGUMENT, "are NULL");
    CHECK_FAILS(get_stream(NULL, &handle), WEIR_INVALID_ARGUMENT, "object is NULL");
    CHECK_FAILS(wait_stream(-1, NULL), WEIR_INVALID_ARGUMENT, "object is NULL");
}

static void only_destroying_takes_null(void)
{
    CHECK_OK(act(WR_PJRT_Error_Destroy, NULL));
    CHECK_OK(act(WR_PJRT_Event_Destroy, NULL));
    CHECK_OK(act(WR_PJRT_Client_Destroy, NULL));
    CHECK_OK(act(WR_PJRT_Buffer_Destroy, NULL));
    CHECK_FAILS(act(WR_PJRT_Buffer_Delete, NULL), WEIR_INVALID_ARGUMENT, "Buffer_Delete");
}

static void check_platform(const wr_pjrt_option *options, size_t count, const char *platform)
{
    void *client;
    CHECK_OK(create(options, count, &client));
    CHECK_TEXT(ask_text(WR_PJRT_Client_PlatformName, client), platform);
    CHECK(strstr(ask_text(WR_PJRT_Client_PlatformVersion, client), platform));
    CHECK_FAILS(act(WR_PJRT_Client_Compile, client), WEIR_UNSUPPORTED, "does not compile");
    CHECK_OK(act(WR_PJRT_Client_Destroy, client));
}

static void options_come_before_the_environment(void)
{
    const wr_pjrt_option options[] = {text_option("unknown", "ignored"),
                                      text_option("backend", "host"),
                                      text_option("platform_name", "mine")};
    minimal_register();
    setenv("WEIR_PJRT_BACKEND", "minimal", 1);
    unsetenv("WEIR_PJRT_PLATFORM");
    check_platform(NULL, 0, "minimal");
    check_platform(options, 2, "cpu");
    setenv("WEIR_PJRT_PLATFORM", "rocm", 1);
    check_platform(options, 2, "rocm");
    check_platform(options, 3, "mine");
    unsetenv("WEIR_PJRT_PLATFORM");
    unsetenv("WEIR_PJRT_BACKEND");
}

static void the_default_is_weirs_default_device(void)
{
    weir_device *device;
    void *client;
    CHECK_OK(weir_device_open(NULL, NULL, &device));
    CHECK_OK(create(NULL, 0, &client));
    void *const *devices = ask_list(WR_PJRT_Client_Devices, client).items;
    CHECK(
        strstr(ask_text(WR_PJRT_DeviceDescription_ToString, devices[0]), weir_device_name(device)));
    CHECK_OK(act(WR_PJRT_Client_Destroy, client));
    weir_device_release(device);
}

static void bad_options_are_named(void)
{
    char long_name[100] = "";
    void *client;
    wr_pjrt_option option = text_option("backend", "abacus");
    CHECK_FAILS(create(&option, 1, &client), WEIR_NOT_FOUND, "abacus");
    option.type = WR_PJRT_INTEGERS;
    CHECK_FAILS(create(&option, 1, &client), WEIR_INVALID_ARGUMENT, "backend must be a string");
    option = text_option("platform_name", memset(long_name, 'x', 64));
    CHECK_FAILS(create(&option, 1, &client), WEIR_INVALID_ARGUMENT, "64 characters");
}

static void visible_devices_keep_their_ordinals(void)
{
    int64_t ordinal = 1;
    wr_pjrt_option options[] = {text_option("backend", "minimal"),
                                text_option("visible_devices", "")};
    wr_pjrt_lookup_args lookup = {0};
    options[1].type = WR_PJRT_INTEGERS;
    options[1].integers = &ordinal;
    options[1].count = 1;
    minimal_register();
    CHECK_OK(create(options, 2, &lookup.object));
    CHECK_EQUAL(ask_list(WR_PJRT_Client_AddressableDevices, lookup.object).count, 1);
    CHECK_EQUAL(ask_list(WR_PJRT_Client_AddressableMemories, lookup.object).count, 2);
    CHECK_FAILS(CALL(Client_LookupDevice, lookup), WEIR_NOT_FOUND, "minimal:0");
    lookup.id = 1;
    CHECK_OK(CALL(Client_LookupDevice, lookup));
    CHECK_EQUAL(ask_int(WR_PJRT_Device_LocalHardwareId, lookup.result), 1);
    CHECK_OK(act(WR_PJRT_Client_Destroy, lookup.object));
    ordinal = 2;
    CHECK_FAILS(create(options, 2, &lookup.object), WEIR_NOT_FOUND, "has 2");
}

static void a_device_has_two_memories(weir_device *device)
{
    const session in = open_session(device);
    const wr_pjrt_list_args list = ask_list(WR_PJRT_Device_AddressableMemories, in.device);
    void *const *memories = list.items;
    CHECK_EQUAL(list.count, 2);
    CHECK(memories[0] == ask_pointer(WR_PJRT_Device_DefaultMemory, in.device));
    CHECK_TEXT(ask_text(WR_PJRT_Memory_Kind, memories[0]), "device");
    CHECK_TEXT(ask_text(WR_PJRT_Memory_Kind, memories[1]), "pinned_host");
    CHECK(ask_int(WR_PJRT_Memory_Id, memories[0]) != ask_int(WR_PJRT_Memory_Id, memories[1]));
    CHECK(strstr(ask_text(WR_PJRT_Memory_DebugString, memories[1]), weir_device_name(device)));
    CHECK(*(void *const *)ask_list(WR_PJRT_Memory_AddressableByDevices, memories[1]).items ==
          in.device);
    close_session(in);
}

int main(void)
{
    RUN(every_slot_refuses_short_arguments_or_is_unimplemented);
    RUN(the_extension_checks_its_arguments);
    RUN(only_destroying_takes_null);
    RUN(options_come_before_the_environment);
    RUN(the_default_is_weirs_default_device);
    RUN(bad_options_are_named);
    RUN(visible_devices_keep_their_ordinals);
    RUN_ON_DEVICES(a_device_has_two_memories);
    return tap_finish();
}
