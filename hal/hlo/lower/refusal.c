/* Refuses an instruction that computes, and says why it does. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/tensor/type.h"

#include <math.h>
#include <stdio.h>

typedef struct cause {
    char text[160];
} cause;

/* What a reader cannot tell from an instruction's opcode and result, as a clause; or nothing. */
static cause hidden_cause(const wr_lowering *l, const weir_hlo_instruction *instruction)
{
    const wr_workload load = wr_workload_of(instruction);
    const weir_hlo_shape *first =
        instruction->operand_count ? wr_operand_shape(instruction, 0) : instruction->shape;
    const bool hides_reals = first->kind == WEIR_HLO_ARRAY && !wr_type_is_integer(first->type) &&
                             (instruction->opcode == WR_HLO_COMPARE || load.limit > 0);
    cause found = {""};
    if (isfinite(load.amount) && load.amount > load.limit &&
        !wr_computes_at_any_size(l, instruction))
        (void)snprintf(found.text, sizeof found.text, " in %.0f %s, where weir lowers at most %.0f",
                       load.amount, load.unit, load.limit);
    else if (hides_reals)
        (void)snprintf(found.text, sizeof found.text, " from %s, where weir lowers only integers",
                       weir_type_name(first->type));
    return found;
}

weir_status wr_refuse_computing(const wr_lowering *l, const weir_hlo_instruction *instruction)
{
    const char *remedy = l->options.bind ? "the binder declined it" : "no binder was given";
    const char *target = weir_hlo_attribute_text(instruction, "custom_call_target");
    const cause why = hidden_cause(l, instruction);
    if (l->whole && l->whole->computation != instruction->computation)
        return wr_hlo_fail(l->whole, WEIR_UNSUPPORTED,
                           "this %s holds %s (%s, line %u), which computes%s, and %s",
                           l->whole->opcode_text, instruction->name, instruction->opcode_text,
                           instruction->line, why.text, remedy);
    return wr_hlo_fail(instruction, WEIR_UNSUPPORTED, "this %s%s%.80s computes %s%s, and %s",
                       instruction->opcode_text, target ? " of " : "", target ? target : "",
                       wr_hlo_shape_format(instruction->shape).text, why.text, remedy);
}

weir_status wr_values_check_converted(const wr_lowering *l, wr_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->widening)
            return wr_refuse_computing(l, values[i]->widening);
    return WEIR_OK;
}
