/* The public constructors of indices: checks on handles around the pool's own. */
#include "hal/base/arithmetic.h"
#include "hal/plan/builder/builder.h"
#include "hal/plan/index/range.h"
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"

#include <inttypes.h>

#define POOL (&builder->plan->indices)

/* Evaluates `make`, and yields its handle, unless the builder has failed or `check` fails. */
#define CHECKED(check, make)                                                                       \
    (WR_BUILD(builder, check) == WEIR_OK ? wr_builder_index(builder, make) : (weir_index){0})

static weir_status check_operands(const weir_builder *builder, size_t count,
                                  const weir_index *operands)
{
    for (size_t i = 0; i < count; i++)
        WR_TRY(wr_builder_check_index(builder, operands[i], "an operand"));
    return WEIR_OK;
}

weir_index weir_index_constant(weir_builder *builder, int64_t value)
{
    return CHECKED(WEIR_OK, wr_index_constant(POOL, WEIR_S64, value));
}

weir_index weir_index_convert(weir_builder *builder, weir_index x, weir_type type)
{
    return CHECKED(check_operands(builder, 1, &x), wr_index_convert(POOL, x.id, type));
}

weir_index weir_index_unary(weir_builder *builder, weir_operator op, weir_index x)
{
    return CHECKED(check_operands(builder, 1, &x), wr_index_unary(POOL, op, x.id));
}

weir_index weir_index_binary(weir_builder *builder, weir_operator op, weir_index x, weir_index y)
{
    const weir_index operands[] = {x, y};
    return CHECKED(check_operands(builder, 2, operands), wr_index_binary(POOL, op, x.id, y.id));
}

weir_index weir_index_select(weir_builder *builder, weir_index condition, weir_index if_true,
                             weir_index if_false)
{
    const weir_index operands[] = {condition, if_true, if_false};
    return CHECKED(check_operands(builder, 3, operands),
                   wr_index_select(POOL, condition.id, if_true.id, if_false.id));
}

weir_index weir_index_affine(weir_builder *builder, weir_index x, int64_t scale, int64_t offset)
{
    return CHECKED(check_operands(builder, 1, &x),
                   wr_index_with(POOL, WEIR_OP_ADD,
                                 wr_index_with(POOL, WEIR_OP_MULTIPLY, x.id, scale), offset));
}

static weir_status check_modulus(const weir_builder *builder, weir_index x, int64_t modulus)
{
    WR_TRY(check_operands(builder, 1, &x));
    const weir_type type = wr_index_node(POOL, x.id)->type;
    if (modulus < 1 || modulus > wr_range_of_type(type).high)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the modulus %" PRId64 " is not a positive %s",
                       modulus, weir_type_name(type));
    return WEIR_OK;
}

static wr_index modulo(wr_indices *pool, wr_index x, int64_t modulus)
{
    const wr_index rest = wr_index_with(pool, WEIR_OP_REMAINDER, x, modulus);
    const wr_index result = wr_index_select(pool, wr_index_with(pool, WEIR_OP_LT, rest, 0),
                                            wr_index_with(pool, WEIR_OP_ADD, rest, modulus), rest);
    /* These change no value, but range analysis cannot see the bounds through the select. */
    return wr_index_with(pool, WEIR_OP_MINIMUM, wr_index_with(pool, WEIR_OP_MAXIMUM, result, 0),
                         modulus - 1);
}

weir_index weir_index_modulo(weir_builder *builder, weir_index x, int64_t modulus)
{
    return CHECKED(check_modulus(builder, x, modulus), modulo(POOL, x.id, modulus));
}

static weir_status keep_entries(weir_builder *builder, const int64_t **entries, size_t count,
                                weir_index position)
{
    WR_TRY(wr_builder_check_index(builder, position, "a table's position"));
    if (count == 0 || count > WR_MAX_TABLE_ENTRIES)
        return WEIR_OK; /* The pool refuses these without reading them. */
    if (!*entries)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a table's entries are NULL");
    *entries = wr_arena_duplicate(&builder->plan->arena, *entries, count, sizeof **entries);
    return *entries ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

weir_index weir_index_table(weir_builder *builder, const int64_t *entries, size_t count,
                            weir_index position)
{
    return CHECKED(keep_entries(builder, &entries, count, position),
                   wr_index_table(POOL, entries, count, position.id));
}

static weir_status check_element(const weir_builder *builder, weir_slice element)
{
    WR_TRY(wr_builder_check_slice(builder, element, "the source of a load"));
    const wr_slice *slice = wr_plan_slice(builder->plan, element.id);
    if (wr_element_count(slice->rank, slice->shape) != 1)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a load needs one element, not %s",
                       wr_shape_format(slice->type, slice->rank, slice->shape).text);
    return WEIR_OK;
}

static wr_index load(weir_plan *plan, uint32_t element)
{
    const wr_slice *slice = wr_plan_slice(plan, element);
    return wr_index_load(&plan->indices, slice->type, element, slice->position);
}

weir_index weir_index_load(weir_builder *builder, weir_slice element)
{
    return CHECKED(check_element(builder, element), load(builder->plan, element.id));
}

static wr_index items(wr_indices *pool, wr_index count)
{
    count = wr_index_clamp(pool, count, INT64_MAX);
    if (!count)
        return WR_NO_INDEX;
    const int64_t most = wr_index_node(pool, count)->range.high;
    return wr_index_variable(pool, WEIR_OPCODE_ITEM, count, (wr_range){0, WR_MAX(most - 1, 0)});
}

weir_index weir_builder_items(weir_builder *builder, weir_index count)
{
    return CHECKED(wr_builder_check_operand(builder, count, WR_NO_INDEX, "a count of items"),
                   items(POOL, count.id));
}
