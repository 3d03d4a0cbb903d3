/* A plan that builds can be prepared: the limits on its indices are checked where they are stated.
 */
#include "hal/plan/builder/builder.h"
#include "tests/prepare/rig.h"

enum {
    MAX_OPERATIONS = 16384,
    SEED = 12345
};

static weir_index apply(rig *r, weir_operator op, weir_index x, int64_t constant)
{
    return weir_index_binary(r->b, op, x, weir_index_constant(r->b, constant));
}

/* The sum of `x ^ k` for `count` values of k from `first`: 2 * count - 1 operations. */
static weir_index balanced_sum(rig *r, weir_index x, int64_t first, int64_t count)
{
    if (count == 1)
        return apply(r, WEIR_OP_XOR, x, first);
    const weir_index left = balanced_sum(r, x, first, count / 2);
    return weir_index_binary(r->b, WEIR_OP_ADD, left,
                             balanced_sum(r, x, first + count / 2, count - count / 2));
}

static weir_status build_sum(rig *r, weir_device *device, int64_t terms, bool as_if_saved)
{
    rig_begin(r, device);
    const weir_slice out = rig_array(r, WEIR_ROLE_OUTPUT, 1, 1);
    weir_builder_store(r->b, out, balanced_sum(r, rig_parameter(r, INT32_MAX, SEED), 1, terms),
                       NULL);
    weir_builder *builder = r->b;
    r->b = NULL;
    builder->is_loading = as_if_saved;
    return weir_builder_finish(builder, &r->plan);
}

static void check_sum(rig *r, int64_t terms)
{
    int64_t expected = 0;
    for (int64_t k = 1; k <= terms; k++)
        expected += SEED ^ k;
    rig_compare(r, 0);
    CHECK_EQUAL(rig_read(r, 0, 0), expected);
    rig_end(r);
}

/* With the store's conversion, a sum has two operations for each term. */
static void operations_are_limited_as_stated(weir_device *device)
{
    rig r;
    CHECK_OK(build_sum(&r, device, MAX_OPERATIONS / 2, false));
    check_sum(&r, MAX_OPERATIONS / 2);
    CHECK_FAILS(build_sum(&r, device, MAX_OPERATIONS / 2 + 1, false), WEIR_LIMIT_EXCEEDED,
                "thunk 1 (store): an index has more than 16384 operations");
    rig_end(&r);
}

static void a_saved_plan_beyond_the_limit_still_opens(weir_device *device)
{
    void *bytes;
    size_t size;
    rig r;
    CHECK_OK(build_sum(&r, device, MAX_OPERATIONS, true));
    CHECK_OK(weir_plan_encode(r.plan, &bytes, &size));
    weir_plan_release(r.plan);
    CHECK_OK(weir_plan_decode(bytes, size, &r.plan));
    weir_free(bytes);
    check_sum(&r, MAX_OPERATIONS);
}

/* Combines `count` values twice over, so that all are alive between the two passes. */
static weir_index keep_alive(rig *r, weir_index x, int64_t count)
{
    weir_index result = x;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t k = 1; k <= count; k++)
            result = weir_index_binary(r->b, pass == 0 ? WEIR_OP_XOR : WEIR_OP_OR, result,
                                       apply(r, WEIR_OP_XOR, x, 1000 * k));
    return result;
}

/* A gather whose count is in device memory, and whose rows have a part that the host knows. Both
 * make preparing rewrite the indices. */
static void add_gather(rig *r, int64_t alive)
{
    const weir_slice src = rig_array(r, WEIR_ROLE_INPUT, 16, 1);
    const weir_slice dst = rig_array(r, WEIR_ROLE_IN_OUT, 8, 1);
    const weir_index loaded = weir_index_convert(r->b, rig_load(r, src), WEIR_S64);
    const weir_index count = apply(r, WEIR_OP_AND, keep_alive(r, loaded, alive), 7);
    const weir_index item = weir_builder_items(r->b, count);
    const weir_index row = weir_index_binary(r->b, WEIR_OP_ADD, rig_parameter(r, 8, 3),
                                             apply(r, WEIR_OP_AND, keep_alive(r, item, alive), 7));
    r->words[0][0] = 5;
    weir_builder_copy(r->b, rig_row(r, dst, item, 1, 0), rig_row(r, src, row, 1, 0),
                      &(weir_move_options){sizeof(weir_move_options), item});
}

static void too_many_values_alive_are_refused_when_built(weir_device *device)
{
    int64_t most = 0;
    for (int64_t alive = 56; alive <= 68; alive++) {
        rig r;
        tap_context("%d values", (int)alive);
        rig_begin(&r, device);
        add_gather(&r, alive);
        const weir_status status = weir_builder_finish(r.b, &r.plan);
        r.b = NULL;
        if (status == WEIR_OK) {
            most = alive;
            rig_compare(&r, 0);
            CHECK_EQUAL(rig_read(&r, 1, 1), rig_word(0, 3 + 1));
        } else {
            CHECK_FAILS(status, WEIR_LIMIT_EXCEEDED, "more than 64 values at once");
        }
        rig_end(&r);
    }
    CHECK(most >= 60 && most < 64);
}

int main(void)
{
    RUN_ON_DEVICES(operations_are_limited_as_stated);
    RUN_ON_DEVICES(a_saved_plan_beyond_the_limit_still_opens);
    RUN_ON_DEVICES(too_many_values_alive_are_refused_when_built);
    return tap_finish();
}
