/*
 * The host memory that weir has registered with a driver. Every buffer within a registration has a
 * pin on it, and the memory is unregistered when the last pin goes.
 */
#ifndef WEIR_CORE_REGISTRATION_H
#define WEIR_CORE_REGISTRATION_H

#include "hal/core/buffer.h"

typedef struct wr_pin wr_pin;

/*
 * Both take a buffer that has its device, host address, size and `read_only`, and set the fields
 * that say how the device reaches it. The pin takes over the deleter in `options`.
 */

/* Registers the buffer's memory, or shares the registration that holds it. May block. */
weir_status wr_pin_register(weir_buffer *buffer, const weir_wrap_options *options,
                            wr_pin **out_pin);

/* For memory that the driver calls pinned. If weir registered it, this shares the registration or,
 * where it cannot, makes the buffer pageable. `unregistered` is wr_registrations_ended() from
 * before the driver was asked; WEIR_NOT_READY says that it must be asked again. */
weir_status wr_pin_share(weir_buffer *buffer, const weir_wrap_options *options,
                         uint64_t unregistered, wr_pin **out_pin);

uint64_t wr_registrations_ended(void);

/* Says that the buffer's last reference is gone. Queued work may still use it. */
void wr_pin_release(wr_pin *pin);

/* Ends the pin once that work is over. Its deleter runs now, or when the memory is unregistered; a
 * drain of `last_user` waits for that. */
void wr_pin_end(wr_pin *pin, weir_device *last_user);

void wr_registrations_forget_after_fork(void);

#endif
