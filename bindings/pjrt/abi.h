/*
 * The part of PJRT's C interface that weir uses, as of version 0.104. Many calls have arguments of
 * one shape, and share a struct here. tests/pjrt/abi.c compares all this with a real header.
 */
#ifndef WEIR_PJRT_ABI_H
#define WEIR_PJRT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WR_PJRT_MAJOR = 0,
    WR_PJRT_MINOR = 104,
    WR_PJRT_ENTRIES = 135,
    WR_PJRT_STREAM_EXTENSION = 3
};

/* The size that a struct must declare for `field` to be part of it. */
#define WR_PJRT_END(type, field) (offsetof(type, field) + sizeof((type *)0)->field)

typedef struct wr_pjrt_extension {
    size_t struct_size;
    int type;
    const struct wr_pjrt_extension *next;
} wr_pjrt_extension;

/* How most structs begin. */
typedef struct wr_pjrt_head {
    size_t struct_size;
    const wr_pjrt_extension *extensions;
} wr_pjrt_head;

/* Every call takes one struct, and returns an error that the caller destroys, or NULL. */
typedef void *(*wr_pjrt_entry)(void *args);

typedef struct wr_pjrt_api {
    wr_pjrt_head head;
    wr_pjrt_head version_head;
    int major;
    int minor;
    wr_pjrt_entry entries[WR_PJRT_ENTRIES];
} wr_pjrt_api;

typedef struct wr_pjrt_stream_extension {
    wr_pjrt_extension base;
    wr_pjrt_entry get_stream;
    wr_pjrt_entry wait_stream;
} wr_pjrt_stream_extension;

typedef struct wr_pjrt_get_stream_args {
    size_t struct_size;
    void *device;
    intptr_t stream;
} wr_pjrt_get_stream_args;

typedef struct wr_pjrt_wait_stream_args {
    size_t struct_size;
    intptr_t stream;
    void *buffer;
} wr_pjrt_wait_stream_args;

/* Codes of errors. */
enum {
    WR_PJRT_CANCELLED = 1,
    WR_PJRT_INVALID_ARGUMENT = 3,
    WR_PJRT_DEADLINE_EXCEEDED = 4,
    WR_PJRT_NOT_FOUND = 5,
    WR_PJRT_RESOURCE_EXHAUSTED = 8,
    WR_PJRT_FAILED_PRECONDITION = 9,
    WR_PJRT_OUT_OF_RANGE = 11,
    WR_PJRT_UNIMPLEMENTED = 12,
    WR_PJRT_INTERNAL = 13,
    WR_PJRT_UNAVAILABLE = 14
};

/* For how long the caller leaves host memory alone. All but the first last until an event. */
enum {
    WR_PJRT_ONLY_DURING_CALL = 0,
    WR_PJRT_UNTIL_TRANSFERRED = 1,
    WR_PJRT_IMMUTABLE_ZERO_COPY = 2,
    WR_PJRT_MUTABLE_ZERO_COPY = 3
};

/* Types of options. */
enum {
    WR_PJRT_STRING = 0,
    WR_PJRT_INTEGERS = 2
};

typedef struct wr_pjrt_option {
    wr_pjrt_head head;
    const char *name;
    size_t name_size;
    int type;
    union {
        const char *string;
        const int64_t *integers;
        int64_t integer;
    };
    size_t count;
} wr_pjrt_option;

/* Kinds of layouts. */
enum {
    WR_PJRT_ORDERED = 0,
    WR_PJRT_STRIDED = 1
};

typedef struct wr_pjrt_layout {
    wr_pjrt_head head;
    wr_pjrt_head kind_head;
    const int64_t *numbers; /* The axes from the fastest to the slowest, or strides in bytes. */
    size_t count;
    const int64_t *tile_sizes; /* Only an ordered layout has tiles. */
    const size_t *tile_ranks;
    size_t tile_count;
    int kind;
} wr_pjrt_layout;

/* Most calls are about one object, and have at most one result. */
typedef struct wr_pjrt_object_args {
    wr_pjrt_head head;
    void *object;
} wr_pjrt_object_args;

typedef struct wr_pjrt_flag_args {
    wr_pjrt_head head;
    void *object;
    bool result;
} wr_pjrt_flag_args;

typedef struct wr_pjrt_int_args {
    wr_pjrt_head head;
    void *object;
    int result;
} wr_pjrt_int_args;

typedef struct wr_pjrt_size_args {
    wr_pjrt_head head;
    void *object;
    size_t result;
} wr_pjrt_size_args;

typedef struct wr_pjrt_pointer_args {
    wr_pjrt_head head;
    void *object;
    void *result;
} wr_pjrt_pointer_args;

typedef struct wr_pjrt_layout_args {
    wr_pjrt_head head;
    void *object;
    wr_pjrt_layout result;
} wr_pjrt_layout_args;

/* An array or a string, which the object owns. */
typedef struct wr_pjrt_list_args {
    wr_pjrt_head head;
    void *object;
    const void *items;
    size_t count;
} wr_pjrt_list_args;

typedef struct wr_pjrt_plugin_attributes_args {
    wr_pjrt_head head;
    const wr_pjrt_option *items;
    size_t count;
} wr_pjrt_plugin_attributes_args;

typedef struct wr_pjrt_description_attributes_args {
    wr_pjrt_head head;
    void *object;
    size_t count;
    const wr_pjrt_option *items;
} wr_pjrt_description_attributes_args;

typedef struct wr_pjrt_device_attributes_args {
    wr_pjrt_head head;
    void *object;
    const wr_pjrt_option *items;
    size_t count;
    void *owner;
    void (*release)(void *owner);
} wr_pjrt_device_attributes_args;

typedef struct wr_pjrt_on_ready_args {
    wr_pjrt_head head;
    void *object;
    void (*callback)(void *error, void *user); /* It owns the error. */
    void *user;
} wr_pjrt_on_ready_args;

typedef struct wr_pjrt_create_args {
    wr_pjrt_head head;
    const wr_pjrt_option *options;
    size_t option_count;
    void *key_value_store[4]; /* For clients of several processes. */
    void *result;
} wr_pjrt_create_args;

typedef struct wr_pjrt_lookup_args {
    wr_pjrt_head head;
    void *object;
    int id;
    void *result;
} wr_pjrt_lookup_args;

typedef struct wr_pjrt_upload_args {
    wr_pjrt_head head;
    void *object;
    const void *data;
    int type;
    const int64_t *dimensions;
    size_t rank;
    const int64_t *strides;
    size_t stride_count;
    int semantics;
    void *device;
    void *memory; /* If NULL, the device's own. */
    const wr_pjrt_layout *layout;
    void *done_with_data;
    void *result;
} wr_pjrt_upload_args;

typedef struct wr_pjrt_view_args {
    wr_pjrt_head head;
    void *object;
    void *address;
    const int64_t *dimensions;
    size_t rank;
    int type;
    const wr_pjrt_layout *layout;
    void *device;
    void (*on_delete)(void *address, void *user);
    void *user;
    intptr_t stream;
    void *result;
    void *memory; /* If NULL, the device's own. */
} wr_pjrt_view_args;

typedef struct wr_pjrt_download_args {
    wr_pjrt_head head;
    void *object;
    const wr_pjrt_layout *layout;
    void *data; /* NULL asks for the size. */
    size_t size;
    void *done;
} wr_pjrt_download_args;

typedef struct wr_pjrt_raw_download_args {
    wr_pjrt_head head;
    void *object;
    void *data;
    int64_t offset;
    int64_t size;
    void *done;
} wr_pjrt_raw_download_args;

typedef struct wr_pjrt_copy_args {
    wr_pjrt_head head;
    void *object;
    void *target; /* A device or a memory. */
    void *result;
} wr_pjrt_copy_args;

/*
 * The calls that weir answers: X(position, PJRT's name, the struct, the last field that is used).
 * Those of the second list have an object, which must not be NULL.
 */
#define WR_PJRT_FREE_CALLS(X)                                                                      \
    X(0, Error_Destroy, object, object)                                                            \
    X(3, Plugin_Initialize, object, head)                                                          \
    X(4, Plugin_Attributes, plugin_attributes, count)                                              \
    X(5, Event_Destroy, object, object)                                                            \
    X(10, Client_Create, create, result)                                                           \
    X(11, Client_Destroy, object, object)                                                          \
    X(58, Buffer_Destroy, object, object)

#define WR_PJRT_OBJECT_CALLS(X)                                                                    \
    X(1, Error_Message, list, count)                                                               \
    X(2, Error_GetCode, int, result)                                                               \
    X(6, Event_IsReady, flag, result)                                                              \
    X(7, Event_Error, object, object)                                                              \
    X(8, Event_Await, object, object)                                                              \
    X(9, Event_OnReady, on_ready, user)                                                            \
    X(12, Client_PlatformName, list, count)                                                        \
    X(13, Client_ProcessIndex, int, result)                                                        \
    X(14, Client_PlatformVersion, list, count)                                                     \
    X(15, Client_Devices, list, count)                                                             \
    X(16, Client_AddressableDevices, list, count)                                                  \
    X(17, Client_LookupDevice, lookup, result)                                                     \
    X(18, Client_LookupAddressableDevice, lookup, result)                                          \
    X(19, Client_AddressableMemories, list, count)                                                 \
    X(20, Client_Compile, object, object)                                                          \
    X(22, Client_BufferFromHostBuffer, upload, result)                                             \
    X(23, DeviceDescription_Id, int, result)                                                       \
    X(24, DeviceDescription_ProcessIndex, int, result)                                             \
    X(25, DeviceDescription_Attributes, description_attributes, items)                             \
    X(26, DeviceDescription_Kind, list, count)                                                     \
    X(27, DeviceDescription_DebugString, list, count)                                              \
    X(28, DeviceDescription_ToString, list, count)                                                 \
    X(29, Device_GetDescription, pointer, result)                                                  \
    X(30, Device_IsAddressable, flag, result)                                                      \
    X(31, Device_LocalHardwareId, int, result)                                                     \
    X(32, Device_AddressableMemories, list, count)                                                 \
    X(33, Device_DefaultMemory, pointer, result)                                                   \
    X(35, Memory_Id, int, result)                                                                  \
    X(36, Memory_Kind, list, count)                                                                \
    X(37, Memory_DebugString, list, count)                                                         \
    X(38, Memory_ToString, list, count)                                                            \
    X(39, Memory_AddressableByDevices, list, count)                                                \
    X(59, Buffer_ElementType, int, result)                                                         \
    X(60, Buffer_Dimensions, list, count)                                                          \
    X(61, Buffer_UnpaddedDimensions, list, count)                                                  \
    X(62, Buffer_DynamicDimensionIndices, list, count)                                             \
    X(63, Buffer_GetMemoryLayout, layout, result)                                                  \
    X(64, Buffer_OnDeviceSizeInBytes, size, result)                                                \
    X(65, Buffer_Device, pointer, result)                                                          \
    X(66, Buffer_Memory, pointer, result)                                                          \
    X(67, Buffer_Delete, object, object)                                                           \
    X(68, Buffer_IsDeleted, flag, result)                                                          \
    X(69, Buffer_CopyToDevice, copy, result)                                                       \
    X(70, Buffer_ToHostBuffer, download, done)                                                     \
    X(71, Buffer_IsOnCpu, flag, result)                                                            \
    X(72, Buffer_ReadyEvent, pointer, result)                                                      \
    X(73, Buffer_UnsafePointer, pointer, result)                                                   \
    X(74, Buffer_IncreaseExternalReferenceCount, object, object)                                   \
    X(75, Buffer_DecreaseExternalReferenceCount, object, object)                                   \
    X(76, Buffer_OpaqueDeviceMemoryDataPointer, pointer, result)                                   \
    X(92, Buffer_CopyToMemory, copy, result)                                                       \
    X(93, Client_CreateViewOfDeviceBuffer, view, memory)                                           \
    X(97, Memory_Kind_Id, int, result)                                                             \
    X(100, Buffer_CopyRawToHost, raw_download, done)                                               \
    X(128, Device_GetAttributes, device_attributes, release)                                       \
    X(132, Error_ForEachPayload, object, object)

#define WR_PJRT_CALLS(X) WR_PJRT_FREE_CALLS(X) WR_PJRT_OBJECT_CALLS(X)

#define WR_PJRT_NUMBER(position, name, shape, last) WR_PJRT_##name = (position),
typedef enum wr_pjrt_entry_number {
    WR_PJRT_CALLS(WR_PJRT_NUMBER)
} wr_pjrt_entry_number;
#undef WR_PJRT_NUMBER

#endif
