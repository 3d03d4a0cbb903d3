/* What a module's header says of its entry: entry_computation_layout and input_output_alias. */
#include "hal/hlo/attribute.h"
#include "hal/hlo/read/reader.h"

#include <inttypes.h>

/* Reads a shape that must be that of one of the entry's instructions, in any layout. */
static weir_status read_shape_of(wr_reader *r, const weir_hlo_instruction *instruction,
                                 const weir_hlo_shape **out_shape)
{
    WR_TRY(wr_read_shape(r, out_shape));
    if (wr_hlo_shape_compatible(*out_shape, instruction->shape))
        return WEIR_OK;
    return wr_read_fail_at(r, instruction->line, WEIR_MALFORMED,
                           "shapes disagree: %.200s is %s, but entry_computation_layout says %s",
                           instruction->name, wr_hlo_shape_format(instruction->shape).text,
                           wr_hlo_shape_format(*out_shape).text);
}

static weir_status read_layout(wr_reader *r, const weir_hlo_shape **parameter_shapes)
{
    const weir_hlo_computation *entry = r->module->entry;
    WR_TRY(wr_scan_expect(&r->in, '{'));
    WR_TRY(wr_scan_expect(&r->in, '('));
    weir_status status;
    uint32_t count = 0;
    for (; wr_scan_next_item(&r->in, ')', count, &status); count++) {
        const weir_hlo_shape *surplus;
        WR_TRY(count < entry->parameter_count
                   ? read_shape_of(r, entry->parameters[count], &parameter_shapes[count])
                   : wr_read_shape(r, &surplus));
    }
    WR_TRY(status);
    if (count != entry->parameter_count)
        return wr_fail(WEIR_MALFORMED,
                       "entry_computation_layout has %u parameters, but the entry has %u", count,
                       entry->parameter_count);
    if (!wr_scan_accept_text(&r->in, "->"))
        return wr_scan_fail(&r->in, "'->'");
    WR_TRY(read_shape_of(r, entry->root, &r->module->result_shape));
    return wr_scan_expect(&r->in, '}');
}

typedef struct alias_list {
    WR_ARRAY(wr_hlo_alias) aliases;
    wr_map taken; /* Leaves, by their parameter's number plus one, or 0 for the result. */
} alias_list;

static weir_status take_leaf(alias_list *list, uint64_t owner, uint32_t leaf)
{
    const uint64_t key = owner << 32 | leaf;
    if (wr_map_get(&list->taken, key) != WR_MAP_NONE)
        return wr_fail(WEIR_MALFORMED, "an array is aliased twice");
    return wr_map_add(&list->taken, key, 0);
}

static weir_status add_alias(alias_list *list, wr_hlo_alias alias, const weir_hlo_shape *output,
                             const weir_hlo_shape *input)
{
    /* Aliased tuples share only a table of pointers, which weir does not have. */
    if (output->kind == WEIR_HLO_TUPLE && input->kind == WEIR_HLO_TUPLE)
        return WEIR_OK;
    if (output->kind != input->kind || output->element_count * weir_type_size(output->type) !=
                                           input->element_count * weir_type_size(input->type))
        return wr_fail(WEIR_MALFORMED, "the output %s and the parameter %s differ in size",
                       wr_hlo_shape_format(output).text, wr_hlo_shape_format(input).text);
    WR_TRY(take_leaf(list, 0, alias.output_leaf));
    WR_TRY(take_leaf(list, (uint64_t)alias.parameter + 1, alias.parameter_leaf));
    return WR_APPEND(&list->aliases, alias);
}

/* `{output path}: (parameter, {path}, kind)`, or in old releases `{output path}: parameter`. */
static weir_status read_alias(wr_scanner *in, const weir_hlo_module *module, alias_list *list)
{
    wr_hlo_alias alias = {0};
    const weir_hlo_shape *output = module->result_shape;
    WR_TRY(wr_scan_shape_path(in, &output, &alias.output_leaf));
    WR_TRY(wr_scan_expect(in, ':'));
    const bool has_path = wr_scan_accept(in, '(');
    int64_t number;
    WR_TRY(wr_scan_integer(in, &number));
    if (number < 0 || number >= module->entry->parameter_count)
        return wr_fail(WEIR_MALFORMED, "the entry has no parameter %" PRId64, number);
    alias.parameter = (uint32_t)number;
    const weir_hlo_shape *input = module->parameter_shapes[number];
    if (has_path) {
        WR_TRY(wr_scan_expect(in, ','));
        WR_TRY(wr_scan_shape_path(in, &input, &alias.parameter_leaf));
        if (wr_scan_accept(in, ','))
            wr_scan_word(in); /* may-alias or must-alias: both are updated in place. */
        WR_TRY(wr_scan_expect(in, ')'));
    }
    return add_alias(list, alias, output, input);
}

static weir_status read_alias_list(wr_reader *r, alias_list *list)
{
    weir_status status;
    WR_TRY(wr_scan_expect(&r->in, '{'));
    for (size_t i = 0; wr_scan_next_item(&r->in, '}', i, &status); i++)
        WR_TRY(read_alias(&r->in, r->module, list));
    WR_TRY(status);
    r->module->alias_count = (uint32_t)list->aliases.count;
    r->module->aliases = WR_READ_POP(r, &list->aliases, 0);
    return r->module->aliases ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status read_aliases(wr_reader *r)
{
    alias_list list = {0};
    const weir_status status = read_alias_list(r, &list);
    free(list.aliases.items);
    wr_map_free(&list.taken);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in(status, "input_output_alias");
}

weir_status wr_read_entry(wr_reader *reader)
{
    weir_hlo_module *module = reader->module;
    const weir_hlo_computation *entry = module->entry;
    const weir_hlo_shape **shapes =
        wr_arena_allocate(reader->arena, entry->parameter_count, sizeof *shapes);
    if (!shapes)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < entry->parameter_count; i++)
        shapes[i] = entry->parameters[i]->shape;
    module->parameter_shapes = shapes;
    module->result_shape = entry->root->shape;
    if (reader->entry_layout.at) {
        reader->in = reader->entry_layout;
        WR_TRY(read_layout(reader, shapes));
    }
    if (!reader->aliases.at)
        return WEIR_OK;
    reader->in = reader->aliases;
    return read_aliases(reader);
}
