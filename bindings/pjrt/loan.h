/*
 * The memory of a view, which goes back to its owner once it has no reference and no transfer. That
 * happens only within a client's call. On a thread of weir's, a framework's deleter could meet an
 * interpreter that is exiting, and the plugin cannot tell when that is.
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
void wr_pjrt_loan_extend(wr_pjrt_loan *loan, wr_pjrt_event *until);

/* Gives back released loans whose transfers are over. It calls their owners, so hold no lock. */
void wr_pjrt_loans_collect(void);

/* The same for all released loans of a device, having waited for their transfers. */
void wr_pjrt_loans_settle(const wr_pjrt_device *device);

#endif
