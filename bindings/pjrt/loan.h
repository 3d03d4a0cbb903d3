/*
 * The memory that PJRT_Client_CreateViewOfDeviceBuffer() borrows. Its owner's deleter runs once no
 * buffer or transfer uses it, and only inside a client's call: on a thread of weir's, the deleter
 * could call into an interpreter that is exiting.
 */
#ifndef WEIR_PJRT_LOAN_H
#define WEIR_PJRT_LOAN_H

#include "bindings/pjrt/device.h"
#include "bindings/pjrt/event.h"

typedef struct wr_pjrt_loan wr_pjrt_loan;

weir_status wr_pjrt_loan_create(const wr_pjrt_device *device, const wr_pjrt_view_args *args,
                                wr_pjrt_loan **out_loan);

/* These three take NULL too. */
wr_pjrt_loan *wr_pjrt_loan_retain(wr_pjrt_loan *loan);
void wr_pjrt_loan_release(wr_pjrt_loan *loan);
/* Keeps the memory until a transfer's event. */
void wr_pjrt_loan_extend(wr_pjrt_loan *loan, wr_pjrt_event *until);

/* Gives back released loans whose transfers are over. It calls their owners, so hold no lock. */
void wr_pjrt_loans_collect(void);

/* The same for all released loans of a device, having waited for their transfers. */
void wr_pjrt_loans_settle(const wr_pjrt_device *device);

#endif
