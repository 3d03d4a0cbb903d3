/* `weir info`: the devices, and why a backend has none. */
#include "tools/command.h"

#include <inttypes.h>

static const struct {
    weir_device_text_key key;
    const char *name;
} texts[] = {
    {WEIR_DEVICE_PRODUCT, "product"},
    {WEIR_DEVICE_ARCHITECTURE, "architecture"},
    {WEIR_DEVICE_PCI_ID, "pci_id"},
    {WEIR_DEVICE_COPY_KERNELS, "copy_kernels"},
};

static const struct {
    weir_device_key key;
    const char *name;
    bool is_size;
} numbers[] = {
    {WEIR_DEVICE_MULTIPROCESSORS, "multiprocessors"},
    {WEIR_DEVICE_TOTAL_MEMORY, "total_memory", .is_size = true},
    {WEIR_DEVICE_FREE_MEMORY, "free_memory", .is_size = true},
    {WEIR_DEVICE_DRIVER_VERSION, "driver_version"},
};

static void print_key(bool json, const char *name)
{
    if (json) {
        printf(", \"%s\": ", name);
        return;
    }
    int width = printf("\n  ");
    for (; *name != '\0'; name++, width++)
        putchar(*name == '_' ? ' ' : *name);
    printf("%*s", 20 - width, "");
}

static void print_text(bool json, const char *name, const char *text)
{
    print_key(json, name);
    if (json)
        print_json_string(text);
    else
        fputs(text, stdout);
}

static void print_facts(bool json, weir_device *device)
{
    for (size_t i = 0; i < COUNT(texts); i++) {
        const char *text;
        if (weir_device_query_text(device, texts[i].key, &text) == WEIR_OK)
            print_text(json, texts[i].name, text);
    }
    for (size_t i = 0; i < COUNT(numbers); i++) {
        int64_t number;
        if (weir_device_query(device, numbers[i].key, &number) != WEIR_OK)
            continue;
        print_key(json, numbers[i].name);
        if (numbers[i].is_size && !json)
            printf("%.1f GiB", (double)number / (1 << 30));
        else
            printf("%" PRId64, number);
    }
}

static void print_name(bool json, const char *name)
{
    if (json) {
        printf("{\"name\": ");
        print_json_string(name);
    } else {
        fputs(name, stdout);
    }
}

static void print_device(bool json, const char *backend, int ordinal)
{
    char name[128];
    snprintf(name, sizeof name, "%s:%d", backend, ordinal);
    weir_device *device = NULL;
    if (weir_device_open(name, NULL, &device) == WEIR_OK) {
        print_name(json, weir_device_name(device));
        print_facts(json, device);
    } else {
        print_name(json, name);
        print_text(json, "error", weir_error_message());
    }
    putchar(json ? '}' : '\n');
    weir_device_release(device);
}

static void print_backend(bool json, const char *backend)
{
    int count = 0;
    const bool available = weir_backend_count_devices(backend, &count) == WEIR_OK;
    if (json || !available)
        print_name(json, backend);
    if (!available)
        print_text(json, json ? "reason" : "unavailable", weir_error_message());
    if (json)
        printf(", \"available\": %s, \"devices\": [", available ? "true" : "false");
    else if (!available)
        putchar('\n');
    for (int ordinal = 0; ordinal < count; ordinal++) {
        if (json)
            printf("%s\n    ", ordinal > 0 ? "," : "");
        print_device(json, backend, ordinal);
    }
    if (json)
        printf("]}");
}

weir_status info_main(int argc, char **argv)
{
    bool json = false;
    const argument arguments[] = {{"--json", NULL, "print one JSON object", .flag = &json}};
    parse_arguments(argc, argv, "Lists the devices, and says why a backend has none.", arguments,
                    COUNT(arguments));
    printf(json ? "{\"version\": \"%s\", \"backends\": [" : "weir %s\n\n", weir_version());
    for (size_t i = 0; i < weir_backend_count(); i++) {
        if (json)
            printf("%s\n  ", i > 0 ? "," : "");
        print_backend(json, weir_backend_name(i));
    }
    if (json)
        printf("\n]}\n");
    return WEIR_OK;
}
