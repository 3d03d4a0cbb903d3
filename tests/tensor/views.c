/* Element types, and views against the offsets that their definitions give. */
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"

/* The offset of the element at `position` in row-major order. */
static int64_t offset_of(const weir_view *view, int64_t position)
{
    int64_t offset = (int64_t)view->offset;
    for (uint32_t axis = view->rank; axis-- > 0; position /= view->shape[axis])
        offset += position % view->shape[axis] * view->strides[axis];
    return offset;
}

static void types_round_trip_through_their_names(void)
{
    int known = 0;
    for (int number = -1; number < 64; number++) {
        const char *name = weir_type_name((weir_type)number);
        known += name != NULL;
        CHECK_EQUAL(weir_type_from_name(name), name ? number : WEIR_TYPE_INVALID);
    }
    CHECK_EQUAL(known, 32);
    CHECK_EQUAL(weir_type_from_name("f8e4m3"), WEIR_F8E4M3);
    CHECK_EQUAL(weir_type_from_name("f8"), WEIR_TYPE_INVALID);
    CHECK(weir_type_bits(WEIR_F6E2M3FN) == 6 && weir_type_size(WEIR_F6E2M3FN) == 1);
}

static void shapes_are_checked(void)
{
    size_t size;
    CHECK_OK(weir_shape_size(&(weir_shape){WEIR_C128, 2, {3, 5}}, &size));
    CHECK_EQUAL(size, 240);
    CHECK_FAILS(weir_shape_size(&(weir_shape){WEIR_F32, 2, {3, -5}}, &size), WEIR_INVALID_ARGUMENT,
                "[3,-5] has a negative size");
    CHECK_FAILS(weir_shape_size(&(weir_shape){WEIR_F32, 3, {0, INT64_MAX, 2}}, &size),
                WEIR_OUT_OF_RANGE, "overflows");
    CHECK_FAILS(weir_shape_size(&(weir_shape){WEIR_F32, 17}, &size), WEIR_LIMIT_EXCEEDED,
                "rank 17");
    CHECK_FAILS(weir_shape_size(&(weir_shape){13}, &size), WEIR_INVALID_ARGUMENT, "element type");
}

static void views_compose(void)
{
    weir_view view = {NULL, 8, 4, 3, {4, 5, 6}, {120, 24, 4}};
    CHECK_OK(weir_view_range(&view, 2, 5, 3, -2));
    CHECK_OK(weir_view_at(&view, 1, 2));
    CHECK_OK(weir_view_broadcast(&view, 1, 7));
    CHECK_OK(weir_view_permute(&view, (uint32_t[]){2, 0, 1}));
    const weir_view expected = {NULL, 8 + 20 + 48, 4, 3, {3, 4, 7}, {-8, 120, 0}};
    CHECK_BYTES(&view, &expected, sizeof view);
}

static void a_refused_change_leaves_the_view(void)
{
    const weir_view original = {NULL, 0, 4, 2, {4, 5}, {4, 16}};
    weir_view view = original;
    CHECK_FAILS(weir_view_range(&view, 1, 1, 3, 2), WEIR_OUT_OF_RANGE, "axis 1, which has 5");
    CHECK_FAILS(weir_view_range(&view, 0, 0, 3, INT64_MAX), WEIR_OUT_OF_RANGE, "leave axis 0");
    CHECK_FAILS(weir_view_at(&view, 2, 0), WEIR_OUT_OF_RANGE, "no axis 2");
    CHECK_FAILS(weir_view_permute(&view, (uint32_t[]){1, 1}), WEIR_INVALID_ARGUMENT, "permutation");
    CHECK_FAILS(weir_view_broadcast(&view, 0, INT64_MAX), WEIR_OUT_OF_RANGE, "overflows");
    CHECK_FAILS(weir_view_reshape(&view, 1, (int64_t[]){21}), WEIR_INVALID_ARGUMENT, "differ");
    CHECK_FAILS(weir_view_reshape(&view, 1, (int64_t[]){20}), WEIR_UNSUPPORTED, "copy it first");
    CHECK_BYTES(&view, &original, sizeof view);
}

static uint32_t random_factors(rng *random, int64_t count, int64_t *shape)
{
    const uint32_t rank = 1 + rng_below(random, 5);
    for (uint32_t axis = 0; axis + 1 < rank; count /= shape[axis++])
        do
            shape[axis] = rng_between(random, 1, 6);
        while (count % shape[axis] != 0);
    shape[rank - 1] = count;
    return rank;
}

/* Whether some strides give `shape` the offsets of `view`: only those of unit steps can. */
static bool can_reshape(const weir_view *view, uint32_t rank, const int64_t *shape)
{
    weir_view guess = {NULL, view->offset, view->element_size, rank};
    int64_t step = 1;
    for (uint32_t axis = rank; axis-- > 0; step *= shape[axis]) {
        guess.shape[axis] = shape[axis];
        guess.strides[axis] = offset_of(view, step) - (int64_t)view->offset;
    }
    for (int64_t position = 0; position < step; position++)
        if (offset_of(&guess, position) != offset_of(view, position))
            return false;
    return true;
}

static void reshaping_succeeds_exactly_where_strides_allow(void)
{
    rng random = {1};
    for (unsigned round = 0; round < tap_cases(20000); round++) {
        weir_view view = {NULL, 4096, 2};
        int64_t shape[WEIR_MAX_RANK];
        view.rank = random_factors(&random, 72, view.shape);
        wr_dense_strides(2, view.rank, view.shape, NULL, view.strides);
        view.strides[rng_below(&random, view.rank)] *= rng_between(&random, -1, 2);
        const uint32_t rank = random_factors(&random, 72, shape);
        weir_view reshaped = view;
        tap_context("round %u", round);
        CHECK_EQUAL(weir_view_reshape(&reshaped, rank, shape) == WEIR_OK,
                    can_reshape(&view, rank, shape));
        for (int64_t position = 0; position < 72; position++)
            CHECK_EQUAL(offset_of(&reshaped, position), offset_of(&view, position));
    }
}

int main(void)
{
    RUN(types_round_trip_through_their_names);
    RUN(shapes_are_checked);
    RUN(views_compose);
    RUN(a_refused_change_leaves_the_view);
    RUN(reshaping_succeeds_exactly_where_strides_allow);
    return tap_finish();
}
