/*
 * Importing a producer's DLPack struct. Its deleter may need the GIL, and weir runs deleters on any
 * thread. So weir is given a proxy: a copy of the struct whose deleter only leaves a chore.
 */
#ifndef WEIR_PYTHON_PROXY_H
#define WEIR_PYTHON_PROXY_H

#include "bindings/python/objects.h"

/* What keeps the memory while weir uses it. */
typedef enum wp_keeper {
    WP_KEPT_BY_STRUCT,
    WP_KEPT_BY_OBJECT,
    WP_KEPT_BY_STREAM /* Its library frees it in the order of a stream that waits for the work. */
} wp_keeper;

/* Owns `original`, also if it fails. `object` is for WP_KEPT_BY_OBJECT. */
wp_tensor *wp_proxy_import(weir_dlpack original, wp_keeper keeper, PyObject *object);

/* Runs a producer's deleter, which may call Python, while an exception may be set. */
void wp_delete_struct(weir_dlpack managed);

/* Has `object` keep the memory, in place of the object that did. */
void wp_proxy_hold(struct wp_proxy *proxy, PyObject *object);

/* Counts the wp_tensors of a proxy, which starts with one. Both ignore NULL. */
struct wp_proxy *wp_proxy_add_tensor(struct wp_proxy *proxy);
void wp_proxy_drop_tensor(struct wp_proxy *proxy);

/*
 * JAX cannot donate an array while weir has its struct, which weir's threads give back a little
 * after the work is done. So each use of one is noted, with the event that follows it, and each
 * wait ends by deleting the structs whose tensors are gone and whose events are complete.
 */
void wp_proxy_note_use(struct wp_proxy *proxy, weir_event *end, bool is_only_use);
void wp_proxies_delete_ended(void);

void wp_proxies_forget_after_fork(void);

#endif
