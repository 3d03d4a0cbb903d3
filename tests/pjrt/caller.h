/* Calling a plugin as a PJRT client does. Each helper fails the running test on an error. */
#ifndef WEIR_TESTS_PJRT_CALLER_H
#define WEIR_TESTS_PJRT_CALLER_H

#include "bindings/pjrt/plugin.h"
#include "tests/support/devices.h"

#include <stdatomic.h>

/* PJRT's numbers for some types. */
enum {
    TYPE_U8 = 6,
    TYPE_U32 = 8,
    TYPE_U4 = 22,
    TYPE_TOKEN = 23
};

/* The plugin that is called: weir's, unless a test sets another. */
extern const wr_pjrt_api *plugin;

/* Sets the size of `args`, and calls. An error becomes a status and a cause, for the CHECKs. */
#define CALL(name, args) call_entry(entry_at(WR_PJRT_##name), &(args), sizeof(args))
wr_pjrt_entry entry_at(size_t position);
weir_status call_entry(wr_pjrt_entry entry, void *args, size_t size);
weir_status take_error(void *error);

/* Calls by the shape of their arguments. */
weir_status act(wr_pjrt_entry_number position, void *object);
bool ask_flag(wr_pjrt_entry_number position, void *object);
int ask_int(wr_pjrt_entry_number position, void *object);
void *ask_pointer(wr_pjrt_entry_number position, void *object);
wr_pjrt_list_args ask_list(wr_pjrt_entry_number position, void *object);

weir_status get_stream(void *device, intptr_t *out_handle);
weir_status wait_stream(intptr_t handle, void *buffer);

/* A client on the backend of a device, and its counterpart of that device. */
typedef struct session {
    void *client;
    void *device;
} session;

session open_session(weir_device *device);
void close_session(session opened);
wr_pjrt_option text_option(const char *name, const char *text);

/* Waits for an event, destroys it, and returns its outcome. */
weir_status finish_event(void *event);
bool is_ready(void *buffer);
void destroy_buffer(void *buffer);

/* A row of bytes, from and to the host. */
void *upload_bytes(session in, const void *bytes, size_t size);
void download(void *buffer, void *bytes, size_t size);

/* A view of all of `storage` as a row of bytes. Its callback adds one to `deletions`. */
void *view_of(session in, weir_buffer *storage, intptr_t stream, atomic_int *deletions);
extern _Thread_local bool has_deleted; /* Such a callback has run on this thread. */

/* The stream that the next upload of weir's plugin takes once it is released, and a gate on it. */
weir_stream *borrow_upload_stream(session in);
gate *hold_uploads(session in);

/* Whether the stream's work still waits after a while: time enough for it to run if it could. */
bool is_held(weir_stream *stream);

/* Skips the running test on a device whose streams have no handles. */
intptr_t need_handle(weir_stream *stream);

#endif
