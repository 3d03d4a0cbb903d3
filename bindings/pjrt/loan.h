/*
 * The memory of a view, which goes back to its owner with the last reference. The plugin counts
 * these itself so that an idle view goes back on the thread that drops it. A weir_buffer's deleter
 * would run later on another, where a framework's deleter can meet an interpreter that is exiting.
 */
#ifndef WEIR_PJRT_LOAN_H
#define WEIR_PJRT_LOAN_H

#include "bindings/pjrt/plugin.h"

typedef struct wr_pjrt_loan wr_pjrt_loan;

weir_status wr_pjrt_loan_create(const wr_pjrt_view_args *args, wr_pjrt_loan **out_loan);

/* These take NULL too. A release may call the owner, so hold no lock. */
wr_pjrt_loan *wr_pjrt_loan_retain(wr_pjrt_loan *loan);
void wr_pjrt_loan_release(wr_pjrt_loan *loan);

/* Drops a reference once the work now on `stream`, which may be NULL, is over. */
void wr_pjrt_loan_release_after(wr_pjrt_loan *loan, weir_stream *stream);

#endif
