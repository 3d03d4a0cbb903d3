/* Index arithmetic: XLA's rules, and that simplifying, bounding and compiling keep to them. */
#include "hal/base/arithmetic.h"
#include "hal/base/evaluate.h"
#include "hal/plan/index/analysis.h"
#include "hal/plan/index/print.h"
#include "hal/plan/index/program.h"
#include "hal/tensor/type.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"

static void edge_cases_follow_xla(void)
{
    static const struct {
        weir_operator op;
        weir_type type;
        int64_t x, y, expected;
    } cases[] = {
        {WEIR_OP_ADD, WEIR_S8, 127, 1, -128},
        {WEIR_OP_ADD, WEIR_PRED, 1, 1, 1},
        {WEIR_OP_SUBTRACT, WEIR_U16, 0, 1, 65535},
        {WEIR_OP_DIVIDE, WEIR_S32, -7, 2, -3},
        {WEIR_OP_DIVIDE, WEIR_S32, 7, 0, -1},
        {WEIR_OP_DIVIDE, WEIR_U8, 7, 0, 255},
        {WEIR_OP_DIVIDE, WEIR_S32, INT32_MIN, -1, INT32_MIN},
        {WEIR_OP_DIVIDE, WEIR_S64, INT64_MIN, -1, INT64_MIN},
        {WEIR_OP_DIVIDE, WEIR_U64, -2, 2, INT64_MAX},
        {WEIR_OP_REMAINDER, WEIR_S32, -7, 2, -1},
        {WEIR_OP_REMAINDER, WEIR_S32, -7, 0, -7},
        {WEIR_OP_REMAINDER, WEIR_S64, INT64_MIN, -1, 0},
        {WEIR_OP_POWER, WEIR_S32, 3, 4, 81},
        {WEIR_OP_POWER, WEIR_S32, 2, -1, 0},
        {WEIR_OP_POWER, WEIR_S32, -1, -3, -1},
        {WEIR_OP_MULTIPLY_HIGH, WEIR_U32, UINT32_MAX, UINT32_MAX, UINT32_MAX - 1},
        {WEIR_OP_MULTIPLY_HIGH, WEIR_S32, -2, 3, -1},
        {WEIR_OP_MULTIPLY_HIGH, WEIR_U64, -1, -1, -2},
        {WEIR_OP_MULTIPLY_HIGH, WEIR_S64, INT64_MIN, 4, -2},
        {WEIR_OP_SHIFT_LEFT, WEIR_S32, 1, 32, 0},
        {WEIR_OP_SHIFT_LEFT, WEIR_S32, 1, -1, 0},
        {WEIR_OP_SHIFT_RIGHT_LOGICAL, WEIR_S8, -1, 1, 127},
        {WEIR_OP_SHIFT_RIGHT_ARITHMETIC, WEIR_U8, 128, 1, 192},
        {WEIR_OP_SHIFT_RIGHT_ARITHMETIC, WEIR_S16, -5, 99, -1},
        {WEIR_OP_LT, WEIR_U64, 1, -1, 1},
        {WEIR_OP_MAXIMUM, WEIR_S4, -8, 7, 7},
    };
    for (size_t i = 0; i < WR_COUNT(cases); i++) {
        wr_indices pool = {0};
        int64_t value = 0;
        const wr_index x = wr_index_constant(&pool, cases[i].type, cases[i].x);
        tap_context("case %zu", i);
        CHECK(
            wr_index_is_constant(&pool, wr_index_with(&pool, cases[i].op, x, cases[i].y), &value));
        CHECK_EQUAL(value, cases[i].expected);
        wr_indices_free(&pool);
    }
    CHECK_EQUAL(wr_apply(WEIR_OP_COUNT_LEADING_ZEROS, 16, true, 5, 0), 13);
    CHECK_EQUAL(wr_apply(WEIR_OP_POPCOUNT, 16, true, -2, 0), 15);
    CHECK_EQUAL(wr_apply(WEIR_OP_ABS, 8, true, -128, 0), -128);
}

enum {
    VARIABLES = 3,
    STEPS = 24
};

/* An expression, and the value that plain evaluation of what was asked for gives it. */
typedef struct sample {
    wr_index index;
    weir_type type;
    int64_t value;
} sample;

typedef struct experiment {
    rng random;
    wr_indices pool;
    int64_t parameters[VARIABLES];
    sample samples[VARIABLES + STEPS];
    size_t count;
} experiment;

static int64_t random_number(rng *random)
{
    const int64_t edge = (int64_t)(UINT64_C(1) << rng_below(random, 64));
    if (rng_chance(random, 70))
        return rng_between(random, -4, 40);
    return (int64_t)((uint64_t)edge * (rng_chance(random, 50) ? 1 : UINT64_MAX) -
                     rng_below(random, 2));
}

static sample converted(experiment *test, sample x, weir_type type)
{
    const int64_t value = type == WEIR_PRED ? x.value != 0
                                            : wr_wrap((uint64_t)x.value, wr_index_bits(type),
                                                      wr_type_is_signed(type));
    return (sample){wr_index_convert(&test->pool, x.index, type), type, value};
}

static sample random_operand(experiment *test, weir_type type)
{
    sample x = test->samples[rng_below(&test->random, test->count)];
    if (rng_chance(&test->random, 35)) {
        x.value = random_number(&test->random);
        x.index = wr_index_constant(&test->pool, WEIR_S64, x.value);
    }
    return converted(test, x, type);
}

static sample random_operation(experiment *test)
{
    static const weir_type types[] = {WEIR_S32, WEIR_S32, WEIR_S64, WEIR_S64, WEIR_S8,  WEIR_U8,
                                      WEIR_U32, WEIR_U64, WEIR_S4,  WEIR_S1,  WEIR_PRED};
    static const int64_t table[] = {5, -3, 900, 7, 7};
    rng *random = &test->random;
    wr_indices *pool = &test->pool;
    const weir_type type = types[rng_below(random, WR_COUNT(types))];
    const sample x = random_operand(test, type);
    const sample y = random_operand(test, type);
    const uint32_t choice = rng_below(random, 20);
    if (choice == 0) {
        const sample c = random_operand(test, WEIR_PRED);
        return (sample){wr_index_select(pool, c.index, x.index, y.index), type,
                        c.value ? x.value : y.value};
    }
    if (choice == 1) {
        const int64_t at = x.value < 0 ? (type == WEIR_U64 ? 4 : 0) : WR_MIN(x.value, 4);
        return (sample){wr_index_table(pool, table, WR_COUNT(table), x.index), WEIR_S64, table[at]};
    }
    weir_operator op =
        (weir_operator)(choice < 5
                            ? rng_between(random, WEIR_OP_NEGATE, WEIR_OP_COUNT_LEADING_ZEROS)
                        : choice < 8
                            ? rng_between(random, WEIR_OP_EQ, WEIR_OP_GE)
                            : rng_between(random, WEIR_OP_ADD, WEIR_OP_SHIFT_RIGHT_ARITHMETIC));
    const wr_index index = choice < 5 ? wr_index_unary(pool, op, x.index)
                                      : wr_index_binary(pool, op, x.index, y.index);
    op = type == WEIR_PRED && op == WEIR_OP_ADD ? WEIR_OP_OR : op;
    return (sample){index, op >= WEIR_OP_EQ ? WEIR_PRED : type,
                    wr_apply(op, wr_index_bits(type), wr_type_is_signed(type), x.value, y.value)};
}

static int64_t evaluate(const wr_indices *pool, wr_index index, const int64_t *parameters)
{
    wr_program program;
    int64_t scalars[VARIABLES];
    wr_arena arena = {0};
    CHECK_OK(wr_program_compile(pool, &index, 1, &arena, &program));
    for (size_t i = 0; i < program.scalar_count; i++)
        scalars[i] = parameters[wr_index_node(pool, program.scalars[i])->value];
    const int64_t value = wr_program_evaluate(&program, scalars, 0);
    wr_arena_free(&arena);
    return value;
}

static void check_sample(experiment *test, sample x)
{
    wr_indices *pool = &test->pool;
    CHECK(x.index && wr_index_node(pool, x.index)->type == x.type);
    const wr_range range = wr_index_node(pool, x.index)->range;
    CHECK(range.low <= x.value && x.value <= range.high);
    CHECK_EQUAL(evaluate(pool, x.index, test->parameters), x.value);

    const wr_affine form = wr_index_affine_form(pool, x.index);
    uint64_t sum = (uint64_t)form.constant;
    for (uint32_t i = 0; i < form.count; i++)
        sum += (uint64_t)form.terms[i].factor *
               (uint64_t)evaluate(pool, form.terms[i].atom, test->parameters);
    CHECK_EQUAL(sum, x.value);

    const wr_index known = wr_index_constant(pool, WEIR_S64, test->parameters[0]);
    const wr_index special = wr_index_substitute(pool, x.index, &test->samples[0].index, &known, 1);
    CHECK_EQUAL(evaluate(pool, special, test->parameters), x.value);
}

static void random_expressions_keep_their_values(void)
{
    for (unsigned seed = 0; seed < tap_cases(6000); seed++) {
        experiment test = {{seed}};
        tap_context("seed %u", seed);
        for (; test.count < VARIABLES; test.count++) {
            const int64_t value = test.parameters[test.count] = random_number(&test.random);
            const int64_t low = random_number(&test.random);
            const int64_t high = random_number(&test.random);
            const wr_range range = {WR_MIN(low, value), WR_MAX(high, value)};
            test.samples[test.count] = (sample){
                wr_index_variable(&test.pool, WR_OPCODE_PARAMETER, (int64_t)test.count, range),
                WEIR_S64, value};
        }
        for (; test.count < WR_COUNT(test.samples); test.count++) {
            test.samples[test.count] = random_operation(&test);
            check_sample(&test, test.samples[test.count]);
        }
        wr_indices_free(&test.pool);
    }
}

static void jaxs_negative_index_idiom_becomes_affine(void)
{
    wr_indices pool = {0};
    const wr_index counter = wr_index_variable(&pool, WR_OPCODE_COUNTER, 0, (wr_range){0, 31});
    const wr_index i =
        wr_index_binary(&pool, WEIR_OP_SUBTRACT, wr_index_constant(&pool, WEIR_S32, 31),
                        wr_index_convert(&pool, counter, WEIR_S32));
    const wr_index wrapped = wr_index_select(&pool, wr_index_with(&pool, WEIR_OP_LT, i, 0),
                                             wr_index_with(&pool, WEIR_OP_ADD, i, 32), i);
    const wr_affine form = wr_index_affine_form(&pool, wr_index_clamp(&pool, wrapped, 31));
    CHECK(form.constant == 31 && form.count == 1);
    CHECK(form.terms[0].atom == counter && form.terms[0].factor == -1);
    wr_indices_free(&pool);
}

static void jaxs_floor_division_of_a_natural_does_not_round(void)
{
    for (int64_t low = -1; low <= 0; low++) {
        wr_indices pool = {0};
        const wr_index n = wr_index_variable(&pool, WR_OPCODE_PARAMETER, 0, (wr_range){low, 31});
        const wr_index sign = wr_index_unary(&pool, WEIR_OP_SIGN, n);
        const wr_index rest = wr_index_with(&pool, WEIR_OP_REMAINDER, n, 3);
        const wr_index rounds =
            wr_index_binary(&pool, WEIR_OP_AND, wr_index_with(&pool, WEIR_OP_NE, sign, 1),
                            wr_index_with(&pool, WEIR_OP_NE, rest, 0));
        CHECK_EQUAL(wr_index_is_constant(&pool, rounds, NULL), low == 0);
        CHECK_EQUAL(evaluate(&pool, rounds, &low), low < 0);
        wr_indices_free(&pool);
    }
}

static void expressions_print_as_arithmetic(void)
{
    wr_indices pool = {0};
    wr_text text = {0};
    char *printed;
    const wr_index i = wr_index_variable(&pool, WR_OPCODE_COUNTER, 1, (wr_range){0, 99});
    wr_index_print(&pool,
                   wr_index_with(&pool, WEIR_OP_AND, wr_index_with(&pool, WEIR_OP_ADD, i, 3), 7),
                   &text);
    CHECK_OK(wr_text_finish(&text, &printed, NULL));
    CHECK_TEXT(printed, "(i1 + 3) % 8");
    weir_free(printed);
    wr_indices_free(&pool);
}

/* Each level doubles the tree, so anything that does not share its work would never end. */
static void a_deep_shared_expression_stays_cheap_up_to_the_limit(void)
{
    wr_indices pool = {0};
    wr_index x = wr_index_variable(&pool, WR_OPCODE_PARAMETER, 0, (wr_range){INT64_MIN, INT64_MAX});
    uint64_t expected = 3;
    for (int level = 0; level < WR_MAX_INDEX_DEPTH; level++) {
        x = wr_index_binary(&pool, WEIR_OP_MULTIPLY, x, x);
        expected *= expected;
    }
    CHECK_EQUAL(evaluate(&pool, x, (int64_t[]){3}), expected);
    CHECK_EQUAL(wr_index_affine_form(&pool, x).count, 1);
    CHECK(!wr_index_unary(&pool, WEIR_OP_NOT, x));
    CHECK_FAILS(pool.status, WEIR_LIMIT_EXCEEDED, "nested more than 1024 deep");
    wr_indices_free(&pool);
}

int main(void)
{
    RUN(edge_cases_follow_xla);
    RUN(random_expressions_keep_their_values);
    RUN(jaxs_negative_index_idiom_becomes_affine);
    RUN(jaxs_floor_division_of_a_natural_does_not_round);
    RUN(expressions_print_as_arithmetic);
    RUN(a_deep_shared_expression_stays_cheap_up_to_the_limit);
    return tap_finish();
}
