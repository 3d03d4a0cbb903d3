#include "hal/plan/index/print.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/plan/index/node.h"
#include "hal/plan/index/range.h"

#include <inttypes.h>

/* Shared nodes can make the tree of an expression exponentially large. */
enum {
    PRINT_BUDGET = 48
};

/* A name that is not a word stands between its operands. */
static const char *const opcode_names[] = {
    [WEIR_OP_NEGATE] = "negate",
    [WEIR_OP_ABS] = "abs",
    [WEIR_OP_SIGN] = "sign",
    [WEIR_OP_NOT] = "not",
    [WEIR_OP_POPCOUNT] = "popcount",
    [WEIR_OP_COUNT_LEADING_ZEROS] = "clz",
    [WEIR_OP_ADD] = " + ",
    [WEIR_OP_SUBTRACT] = " - ",
    [WEIR_OP_MULTIPLY] = " * ",
    [WEIR_OP_MULTIPLY_HIGH] = "mulhi",
    [WEIR_OP_DIVIDE] = " / ",
    [WEIR_OP_REMAINDER] = " % ",
    [WEIR_OP_POWER] = "pow",
    [WEIR_OP_MINIMUM] = "min",
    [WEIR_OP_MAXIMUM] = "max",
    [WEIR_OP_AND] = " & ",
    [WEIR_OP_OR] = " | ",
    [WEIR_OP_XOR] = " ^ ",
    [WEIR_OP_SHIFT_LEFT] = " << ",
    [WEIR_OP_SHIFT_RIGHT_LOGICAL] = " >>> ",
    [WEIR_OP_SHIFT_RIGHT_ARITHMETIC] = " >> ",
    [WEIR_OP_EQ] = " == ",
    [WEIR_OP_NE] = " != ",
    [WEIR_OP_LT] = " < ",
    [WEIR_OP_LE] = " <= ",
    [WEIR_OP_GT] = " > ",
    [WEIR_OP_GE] = " >= ",
    [WEIR_OPCODE_LOAD] = "load",
    [WEIR_OPCODE_SELECT] = "select",
    [WR_OPCODE_TABLE] = "table",
};

static void print_leaf(const wr_node *node, wr_text *text)
{
    if (node->opcode == WEIR_OPCODE_ITEM)
        wr_text_format(text, "item");
    else if (node->opcode != WEIR_OPCODE_CONSTANT)
        wr_text_format(text, "%c%" PRId64, node->opcode == WR_OPCODE_COUNTER ? 'i' : 'p',
                       node->value);
    else if (wr_node_is_ordinary(node))
        wr_text_format(text, "%" PRId64, node->value);
    else
        wr_text_format(text, "%" PRIu64, (uint64_t)node->value);
}

static void print(const wr_indices *pool, wr_index index, bool nested, int *budget, wr_text *text)
{
    const wr_node *node = wr_index_node(pool, index);
    if (!node->operands[0]) {
        print_leaf(node, text);
    } else if (--*budget < 0) {
        wr_text_format(text, "...");
    } else if (node->opcode == WEIR_OPCODE_CONVERT && node->exact) {
        print(pool, node->operands[0], nested, budget, text);
    } else {
        const char *name = node->opcode == WEIR_OPCODE_CONVERT ? weir_type_name(node->type)
                                                               : opcode_names[node->opcode];
        const bool infix = name[0] == ' ';
        const bool brackets = nested || !infix;
        wr_text_format(text, "%s%s", infix ? "" : name, brackets ? "(" : "");
        for (size_t i = 0; i < WR_COUNT(node->operands) && node->operands[i]; i++) {
            if (i > 0)
                wr_text_format(text, "%s", infix ? name : ", ");
            print(pool, node->operands[i], infix, budget, text);
        }
        wr_text_format(text, "%s", brackets ? ")" : "");
    }
}

void wr_index_print(const wr_indices *pool, wr_index index, wr_text *text)
{
    int budget = PRINT_BUDGET;
    print(pool, index, false, &budget, text);
}
