#include "bindings/pjrt/loan.h"

#include <stdatomic.h>
#include <stdlib.h>

struct wr_pjrt_loan {
    atomic_size_t references;
    void (*on_delete)(void *address, void *user);
    void *address;
    void *user;
};

weir_status wr_pjrt_loan_create(const wr_pjrt_view_args *args, wr_pjrt_loan **out_loan)
{
    wr_pjrt_loan *loan = wr_pjrt_allocate(1, sizeof *loan);
    if (!loan)
        return WEIR_OUT_OF_MEMORY;
    *loan = (wr_pjrt_loan){1, args->on_delete, args->address, args->user};
    *out_loan = loan;
    return WEIR_OK;
}

wr_pjrt_loan *wr_pjrt_loan_retain(wr_pjrt_loan *loan)
{
    if (loan)
        atomic_fetch_add(&loan->references, 1);
    return loan;
}

void wr_pjrt_loan_release(wr_pjrt_loan *loan)
{
    if (!loan || atomic_fetch_sub(&loan->references, 1) > 1)
        return;
    if (loan->on_delete)
        loan->on_delete(loan->address, loan->user);
    free(loan);
}

static void release_on_completion(void *loan, weir_status status)
{
    (void)status;
    wr_pjrt_loan_release(loan);
}

void wr_pjrt_loan_release_after(wr_pjrt_loan *loan, weir_stream *stream)
{
    if (loan && stream) {
        if (weir_stream_on_completion(stream, release_on_completion, loan) == WEIR_OK)
            return;
        (void)weir_stream_synchronize(stream);
    }
    wr_pjrt_loan_release(loan);
}
