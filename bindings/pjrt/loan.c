#include "bindings/pjrt/loan.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct extension {
    wr_pjrt_event *until;
    struct extension *next;
} extension;

struct wr_pjrt_loan {
    atomic_size_t references;
    const wr_pjrt_device *device; /* Only compared. */
    void (*on_delete)(void *address, void *user);
    void *address;
    void *user;
    extension *extensions;
    wr_pjrt_loan *next;
};

/* Guards the extensions of all loans, and the queue of the loans that were busy when released. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wr_pjrt_loan *overdue;
static wr_pjrt_loan **overdue_end = &overdue;

weir_status wr_pjrt_loan_create(const wr_pjrt_device *device, const wr_pjrt_view_args *args,
                                wr_pjrt_loan **out_loan)
{
    wr_pjrt_loan *loan = wr_pjrt_allocate(1, sizeof *loan);
    if (!loan)
        return WEIR_OUT_OF_MEMORY;
    *loan = (wr_pjrt_loan){1, device, args->on_delete, args->address, args->user};
    *out_loan = loan;
    return WEIR_OK;
}

wr_pjrt_loan *wr_pjrt_loan_retain(wr_pjrt_loan *loan)
{
    if (loan)
        atomic_fetch_add(&loan->references, 1);
    return loan;
}

static void end_extension(extension **link)
{
    extension *ended = *link;
    *link = ended->next;
    wr_pjrt_event_release(ended->until);
    free(ended);
}

/* Forgets the transfers that are over, and returns whether all are. Needs the lock. */
static bool is_idle(wr_pjrt_loan *loan)
{
    for (extension **link = &loan->extensions; *link;) {
        if (wr_pjrt_event_query((*link)->until) == WEIR_NOT_READY)
            link = &(*link)->next;
        else
            end_extension(link);
    }
    return !loan->extensions;
}

void wr_pjrt_loan_extend(wr_pjrt_loan *loan, wr_pjrt_event *until)
{
    if (!loan)
        return;
    extension *added = malloc(sizeof *added);
    if (!added) {
        (void)wr_pjrt_event_await(until);
        return;
    }
    pthread_mutex_lock(&lock);
    (void)is_idle(loan);
    *added = (extension){wr_pjrt_event_retain(until), loan->extensions};
    loan->extensions = added;
    pthread_mutex_unlock(&lock);
}

static void give_back(wr_pjrt_loan *loan)
{
    while (loan->extensions) {
        (void)wr_pjrt_event_await(loan->extensions->until);
        end_extension(&loan->extensions);
    }
    if (loan->on_delete)
        loan->on_delete(loan->address, loan->user);
    free(loan);
}

void wr_pjrt_loan_release(wr_pjrt_loan *loan)
{
    if (!loan || atomic_fetch_sub(&loan->references, 1) > 1)
        return;
    pthread_mutex_lock(&lock);
    const bool now = !wr_pjrt_in_announcement() && is_idle(loan);
    if (!now) {
        *overdue_end = loan;
        overdue_end = &loan->next;
    }
    pthread_mutex_unlock(&lock);
    if (now)
        give_back(loan);
}

static wr_pjrt_loan *unqueue(wr_pjrt_loan **link)
{
    wr_pjrt_loan *loan = *link;
    *link = loan->next;
    if (!*link)
        overdue_end = link;
    return loan;
}

/* Only the oldest is tried, so that a long queue does not slow every call. */
static wr_pjrt_loan *take_idle(void)
{
    pthread_mutex_lock(&lock);
    wr_pjrt_loan *loan = overdue && is_idle(overdue) ? unqueue(&overdue) : NULL;
    pthread_mutex_unlock(&lock);
    return loan;
}

void wr_pjrt_loans_collect(void)
{
    for (wr_pjrt_loan *loan; !wr_pjrt_in_announcement() && (loan = take_idle());)
        give_back(loan);
}

static wr_pjrt_loan *take_any_of(const wr_pjrt_device *device)
{
    pthread_mutex_lock(&lock);
    wr_pjrt_loan **link = &overdue;
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    wr_pjrt_loan *loan = *link ? unqueue(link) : NULL;
    pthread_mutex_unlock(&lock);
    return loan;
}

void wr_pjrt_loans_settle(const wr_pjrt_device *device)
{
    for (wr_pjrt_loan *loan; (loan = take_any_of(device));)
        give_back(loan);
}
