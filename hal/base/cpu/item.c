#include "hal/base/cpu/item.h"

#include "hal/base/evaluate.h"

static uint64_t table_offset(const weir_descriptor_side *side, int64_t index)
{
    const int64_t *table = side->table.address;
    return table ? (uint64_t)table[index] : 0;
}

static wr_item_state add_program(const weir_descriptor_program *program, int64_t index,
                                 wr_item *item)
{
    int64_t registers[WEIR_PROGRAM_MAX_REGISTERS];
    wr_evaluate(program->code.address, program->length, program->scalars.address,
                program->tables.address, program->first_item + index, registers);
    return wr_item_add_registers(item, program, registers);
}

static int64_t page_entry(const weir_descriptor_side *side, int64_t index)
{
    return wr_page_entry(side, (index + side->pages.skip) / side->pages.span);
}

static uint64_t page_offset(const weir_descriptor_pages *pages, int64_t entry, int64_t index)
{
    const int64_t number = entry * pages->span + (index + pages->skip) % pages->span;
    return (uint64_t)(number / pages->group * pages->outer_stride +
                      number % pages->group * pages->inner_stride);
}

static wr_item_state add_pages(const weir_descriptor_move *move, int64_t index, wr_item *item)
{
    const int64_t dst = page_entry(&move->dst, index);
    const int64_t src = page_entry(&move->src, index);
    if (dst < 0 || src < 0)
        return WR_ITEM_SKIPPED;
    if (dst >= move->dst.pages.limit || src >= move->src.pages.limit)
        return WR_ITEM_TOO_LARGE;
    item->dst += page_offset(&move->dst.pages, dst, index);
    item->src += page_offset(&move->src.pages, src, index);
    return WR_ITEM_MOVES;
}

wr_item_state wr_item_locate(const weir_descriptor_move *move, int64_t index, wr_item *out_item)
{
    const weir_descriptor_piece *pieces = move->dst.table.address;
    *out_item = wr_item_start(move, index);
    switch (move->placement) {
    case WEIR_PLACE_ONCE:
        break;
    case WEIR_PLACE_OFFSETS:
        out_item->dst += table_offset(&move->dst, index);
        out_item->src += table_offset(&move->src, index);
        break;
    case WEIR_PLACE_PROGRAM:
        return add_program(&move->program, index, out_item);
    case WEIR_PLACE_PAGES:
        return add_pages(move, index, out_item);
    case WEIR_PLACE_PIECES:
        *out_item = (wr_item){pieces[index].dst, pieces[index].src, (int64_t)pieces[index].size};
        break;
    }
    return WR_ITEM_MOVES;
}
