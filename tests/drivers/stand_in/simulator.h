/*
 * A simulated GPU driver, which cuda.c and hip.c each give a vendor's face. Streams are threads,
 * and device memory is at addresses where the host faults. Where a real driver would answer with
 * an error, so does this one; where its behaviour is undefined, this one ends the process.
 */
#ifndef WEIR_TESTS_SIMULATOR_H
#define WEIR_TESTS_SIMULATOR_H

#include "tests/drivers/stand_in/controls.h"
#include <pthread.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    NO_DEVICE = -1,
    MAX_BLOCK_THREADS = 1024,
    MAX_ARGUMENTS = 4
};

/* What a face supplies. */

typedef struct vendor_rules {
    const char *product;
    int newest_version;
    int first_device;     /* What is current in a new thread. */
    int highest_priority; /* With `lowest_priority`, the range. */
    int lowest_priority;
    int plain_shared_bytes; /* What a kernel may have without asking. */
    bool has_legacy_handle; /* Stream 1 is valid. */
    bool records_pending_events;
} vendor_rules;

/* Where ROCm differs from CUDA. hip.c describes each, and gives the releases that have it. */
typedef enum quirk {
    SHARED_QUEUES,
    ONE_CALLBACK_THREAD,
    POLL_RUINS_CAPTURE,
    POLL_NEEDS_STREAM,
    WAIT_LOCKS_EVENT,
    CAPTURE_HIDES_EVENTS,
    FORK_CYCLE_CRASHES,
    WORDS_ESCAPE_CAPTURE,
    PINS_ANY_PAGE,
    REJECTS_READ_ONLY_FLAG,
    REGISTERS_TWICE,
    REGISTRATION_HAS_NO_BASE,
    PINNED_FILL_BLOCKS,
    PINNED_TO_PINNED_BLOCKS,
    FILLS_ONE_MAPPING,
    COPY_NEEDS_ACCESS,
    BOUNDS_FAIL_LAUNCH,
    CRASHES_AFTER_EXIT
} quirk;

bool has_quirk(quirk which);

extern const vendor_rules vendor;
extern EXPORTED stand_in_controls stand_in;

/* driver.c: what every call goes through, under the one lock. */

/* Kinds of call. */
enum {
    NEEDS_NO_DEVICE = 1 << 0,
    GIVES_BACK = 1 << 1,        /* It never fails on demand, and works on a lost device. */
    UNSAFE_IN_CAPTURE = 1 << 2, /* It breaks captures, unless the thread's mode is relaxed. */
};

/* Opens the body of a call, which must return through leave(). */
#define ENTER(kind)                                                                                \
    do {                                                                                           \
        const unsigned refusal = enter(__func__, (kind));                                          \
        if (refusal != RESULT_OK)                                                                  \
            return leave(refusal);                                                                 \
    } while (0)

/* Ends the process unless the caller has kept a rule. */
#define RULE(condition, text) ((condition) ? (void)0 : broken(__func__, text))

unsigned enter(const char *name, unsigned kind);
unsigned leave(unsigned result);
_Noreturn void broken(const char *function, const char *rule);

extern pthread_mutex_t simulator_lock;
void lock(void);
void unlock(void);
void await_change(void);
void announce_change(void);
void call_unlocked(void (*callback)(void *), void *argument);

/* Objects are counted, and tagged so that a wrong or stale handle is caught. */
typedef enum object_kind {
    OBJECT_MEMORY = 0x5eed0,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_MODULE,
    OBJECT_GRAPH,
    OBJECT_EXECUTABLE,
    OBJECT_USER
} object_kind;

void *allocate(size_t size);
void *new_object(object_kind kind, size_t size); /* Its first member is the kind. */
void *as_object(object_kind kind, void *handle);
void end_object(void *object); /* The caller frees it. */
void count_objects(long change);

int current_device(void);
bool is_lost(int ordinal);
void lose_locked(int ordinal);
bool is_device(int ordinal);
bool reaches(int ordinal, int owner); /* Whether its kernels can use that device's memory. */
extern _Thread_local unsigned last_error;

unsigned initialise(unsigned flags);
unsigned version(int *out);
unsigned device_count(int *out);
unsigned get_device(int *out);
unsigned set_device(int ordinal);
unsigned device_name(char *out, int size, int ordinal);
unsigned device_pci_id(char *out, int size, int ordinal);
unsigned device_reaches_peer(int *out, int ordinal, int peer);
unsigned enable_peer(int peer, unsigned flags);
unsigned priority_range(int *lowest, int *highest);

/* stream.c */

typedef struct memory memory;
typedef struct module module;
typedef struct stream stream;
typedef struct capture capture;

/* A point in a stream. */
typedef struct mark {
    size_t references;
    bool reached;
    double time_ms;
} mark;

typedef struct work {
    struct work *next;
    void (*run)(const struct work *); /* Under the lock, unless the device is lost. */
    void (*end)(const struct work *); /* After that, in any case. */
    uint64_t serial;
    uint64_t turn; /* In its hardware queue. */
    int ordinal;

    /* Device or pinned memory that must outlive the work. */
    const void *addresses[2];
    memory *used[2];

    size_t size;
    uint32_t value, width;
    mark *mark;
    void (*callback)(void *);
    void *argument;
    module *module;
    uint64_t kernel_arguments[MAX_ARGUMENTS];
    uint32_t blocks, threads, cluster;
} work;

enum {
    MAX_CAPTURED_STREAMS = 64
};

/* Of each stream in a capture, how many nodes come before some point. */
typedef struct capture_clock {
    uint32_t nodes[MAX_CAPTURED_STREAMS];
} capture_clock;

struct stream {
    object_kind kind;
    struct stream *next;
    uint64_t id;
    int ordinal, priority;
    struct hardware_queue *hardware; /* NULL if the stream is independent. */
    bool unflushed;                  /* Its last work leaves nothing that the host can wait on. */
    bool is_legacy, destroyed, has_thread;
    pthread_cond_t wake;
    work *first, *last;
    uint64_t queued, done;
    capture *capture;
    size_t member; /* Its index among the capture's streams. */
    capture_clock clock;
    const void *last_node; /* What capture_info() last gave. */
};

typedef struct event {
    object_kind kind;
    int ordinal;
    bool timing;
    mark *mark;
    uint64_t stream_id;  /* Of the stream that last recorded it, or 0. */
    bool locked;         /* A thread waits for it. */
    uint64_t capture_id; /* If it was last recorded in a capture. */
    capture_clock clock;
} event;

stream *as_stream(void *handle);
stream *stream_by_id(uint64_t id);         /* NULL if it is destroyed. */
unsigned submit(stream *queue, work item); /* Into the stream's capture, if it is in one. */
unsigned await_stream(stream *queue);
void await_device(int ordinal);

unsigned stream_create(void **out, unsigned flags, int priority);
unsigned stream_destroy(void *handle);
unsigned stream_device(void *handle, int *out);
unsigned stream_priority(void *handle, int *out);
unsigned stream_query(void *handle);
unsigned stream_synchronize(void *handle);
unsigned await_word(void *handle, void *address, uint32_t value, unsigned flags);
unsigned write_word(void *handle, void *address, uint32_t value, unsigned flags);
unsigned launch_function(void *handle, void (*kernel)(void *), void *argument);
unsigned host_function(void *handle, void (*callback)(void *), void *argument);

/* event.c */

unsigned event_create(void **out, unsigned flags);
unsigned event_destroy(void *handle);
unsigned event_record(void *handle, void *stream_handle);
unsigned event_query(void *handle);
unsigned event_synchronize(void *handle);
unsigned event_elapsed(float *out, void *start, void *stop);
unsigned stream_wait_event(void *stream_handle, void *handle, unsigned flags);

/* memory.c */

typedef struct pointer_facts {
    bool known, on_device;
    int ordinal;
    void *host_address, *device_address, *base;
    size_t size;
    bool registered, mapped;
    unsigned access; /* A bit for each device whose kernels reach it. */
} pointer_facts;

typedef enum copy_side {
    ON_DEVICE,
    ON_HOST
} copy_side;

typedef enum origin {
    DEVICE_ALLOCATION,
    HOST_ALLOCATION,
    REGISTRATION,
    MAPPING /* A pool's allocations are too. */
} origin;

struct memory {
    object_kind kind;
    origin origin;
    int ordinal;
    unsigned char *bytes;
    size_t size;
    bool read_only;
    bool hidden;     /* Of a graph that has not run. */
    unsigned access; /* Of a mapping, a bit for each device. */
    size_t uses;     /* By queued work. */
    int shared_file; /* The descriptor that its bytes are mapped from once it is exported, or 0. */
    bool imported;
};

memory *add_memory(origin source, const void *address, size_t size);
unsigned remove_memory(origin source, void *address);
void *for_device(const void *address);
void *device_bytes(const void *address, size_t size);
memory *find_memory(const void *address);
memory *use_memory(const void *address);
void stop_using(memory *used);
/* Where a kernel finds its bytes; NULL, with the device lost, if it may not touch them. */
void *reach(int ordinal, uint64_t address, size_t size);

unsigned memory_info(size_t *available, size_t *total);
unsigned device_allocate(void **out, size_t size);
unsigned device_free(void *address);
unsigned host_allocate(void **out, size_t size, unsigned flags);
unsigned host_free(void *address);
unsigned host_register(void *address, size_t size, unsigned flags);
unsigned host_unregister(void *address);
unsigned host_device_address(void **out, void *address, unsigned flags);
unsigned describe_pointer(pointer_facts *out, const void *address);
unsigned address_range(void **out_base, size_t *out_size, void *address);
unsigned copy(void *handle, copy_side to, void *dst, copy_side from, const void *src, size_t size);
unsigned copy_peer(void *dst, int to, const void *src, int from, size_t size, void *handle);
unsigned copy_batch(void *const *dsts, const void *const *srcs, const size_t *sizes, size_t count,
                    void *handle);
unsigned fill8(void *dst, unsigned char value, size_t count, void *handle);
unsigned fill16(void *dst, unsigned short value, size_t count, void *handle);
unsigned fill32(void *dst, uint32_t value, size_t count, void *handle);

/* ipc.c */

typedef struct ipc_handle {
    char bytes[64];
} ipc_handle;

/* Ends the sharing of an allocation that is being freed. */
void stop_sharing(memory *block);

unsigned ipc_export(ipc_handle *out, void *address);
unsigned ipc_open(void **out, ipc_handle handle, unsigned flags);
unsigned ipc_close(void *address);

/* mapping.c */

/* The start of the structs that both vendors use for these calls. */
typedef struct location {
    int type, ordinal;
} location;

typedef struct mapping_properties {
    int type, handle_types;
    location where;
} mapping_properties;

typedef struct access_grant {
    location where;
    unsigned flags;
} access_grant;

/* The bytes behind an address in a reservation, or NULL for any other address. */
unsigned char *reserved_bytes(const void *address);
void *reserved_address(const unsigned char *bytes); /* The reverse. */
size_t reservation_of(const void *address, void **out_base);

unsigned address_reserve(void **out, size_t size, size_t alignment, void *hint, uint64_t flags);
unsigned address_free(void *address, size_t size);
unsigned physical_create(uint64_t *out, size_t size, const mapping_properties *properties,
                         uint64_t flags);
unsigned physical_release(uint64_t handle);
unsigned mapping_create(void *address, size_t size, size_t offset, uint64_t handle, uint64_t flags);
unsigned mapping_destroy(void *address, size_t size);
unsigned mapping_set_access(void *address, size_t size, const access_grant *grants, size_t count);
unsigned pool_allocate(void **out, size_t size, void *stream_handle);
unsigned pool_free(void *address, void *stream_handle);

/* graph.c */

unsigned capture_work(stream *queue, work item);
unsigned capture_record(stream *queue, event *marker);
unsigned capture_wait(stream *queue, const event *marker);
unsigned break_capture(capture *broken_capture, unsigned result);
capture *find_capture(uint64_t id);
unsigned refuse_unsafe_call(void);

unsigned capture_exchange_mode(unsigned *mode);
unsigned capture_begin(void *handle, unsigned mode);
unsigned capture_end(void *handle, void **out);
unsigned capture_info(void *handle, unsigned *state, uint64_t *id, void **out_graph,
                      const void ***nodes, size_t *count);
unsigned capture_add_dependencies(void *handle, const void *const *nodes, size_t count,
                                  unsigned flags);
unsigned graph_destroy(void *handle);
unsigned graph_instantiate(void **out, void *handle, unsigned long long flags);
unsigned graph_retain_object(void *handle, void *object, unsigned count, unsigned flags);
unsigned executable_launch(void *handle, void *stream_handle);
unsigned executable_destroy(void *handle);
unsigned object_create(void **out, void *user, void (*destroy)(void *), unsigned count,
                       unsigned flags);
unsigned object_release(void *handle, unsigned count);

/* kernel.c */

typedef struct function {
    module *module;
    const struct simulated_kernel *kernel;
    int max_shared_bytes;
} function;

void use_module(module *used, int change);

unsigned module_load(void **out, const void *image);
unsigned module_unload(void *handle);
unsigned module_function(void **out, void *handle, const char *name);
unsigned parameter_info(void *handle, size_t index, size_t *out_offset, size_t *out_size);
unsigned launch_clusters(void *handle, uint64_t blocks, uint64_t threads, unsigned cluster,
                         unsigned shared_bytes, void *stream_handle, void **arguments);
unsigned launch(void *handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream_handle,
                void **arguments, void **extra);

#endif
