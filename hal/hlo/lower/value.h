/*
 * A value is an array of the computation that is being lowered: a lazy array, with a count of the
 * uses still to come, its holds. Storage may be overwritten once no held value reads it. A value
 * that would prevent that can be given a copy to read instead. The walk sees only values of the
 * current scope.
 */
#ifndef WEIR_HLO_LOWER_VALUE_H
#define WEIR_HLO_LOWER_VALUE_H

#include "hal/hlo/lower/lazy.h"

struct wr_value {
    wr_lazy *lazy;
    int64_t holds;
    wr_site site; /* Annotates the thunks that store it. */
    bool pinned;  /* The module has placed it on the host. */
    /* A widening convert that was put off: the lazy array still has the narrower type. */
    const weir_hlo_instruction *widening;
};

/* A value from the current site, with one hold. */
wr_value *wr_value_create(wr_lowering *l, wr_lazy *lazy);

/* Another value like `value`, with one hold. */
wr_value *wr_value_clone(wr_lowering *l, const wr_value *value);

/* Gives a value another lazy array for the same elements. */
void wr_value_replace(wr_lowering *l, wr_value *value, wr_lazy *lazy);

/* Drops the hold of `*holder`, unless that is NULL, and sets it to NULL. */
void wr_value_drop(wr_value **holder);
void wr_values_drop(wr_value **holders, size_t count);

/* Makes storage free to overwrite, unless it is another scope's or that costs more than a copy. */
bool wr_storage_claim(wr_lowering *l, wr_storage *storage);

/*
 * Drops a value, and returns a view of all of a storage that has its elements and may be written:
 * its own if possible. The layout counts only if `exact`, or if a copy is needed.
 */
wr_lazy *wr_value_take(wr_lowering *l, wr_value **holder, wr_placement placement, bool exact);

/* Writes values to views of whole storages as if all at once, and drops them. A view may be
 * NULL. */
void wr_values_assign(wr_lowering *l, wr_lazy *const *views, wr_value **holders, size_t count);

#endif
