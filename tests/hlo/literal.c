/* Constants of every element type decode to exact bits. */
#include "hal/base/arithmetic.h"
#include "hal/base/text.h"
#include "hal/hlo/real.h"
#include "tests/hlo/modules.h"

#include <math.h>
#include <stdio.h>

static weir_status decode(const char *shape, const char *value, size_t leaf, void **out_bytes,
                          size_t *out_size)
{
    char text[512];
    snprintf(text, sizeof text, "e {\n c = %s constant(%s) }", shape, value);
    tap_context("%s %s", shape, value);
    weir_hlo_module *module = read_module(text);
    const weir_status status = weir_hlo_literal(find(module, NULL, "c"), leaf, out_bytes, out_size);
    weir_hlo_module_release(module);
    return status;
}

static void check_leaf(const char *shape, const char *value, size_t leaf, const void *expected,
                       size_t expected_size)
{
    void *bytes;
    size_t size;
    CHECK_OK(decode(shape, value, leaf, &bytes, &size));
    CHECK_EQUAL(size, expected_size);
    CHECK_BYTES(bytes, expected, size);
    weir_free(bytes);
}

static void check_scalar(weir_type type, const char *value, uint64_t bits)
{
    char shape[32];
    snprintf(shape, sizeof shape, "%s[]", weir_type_name(type));
    check_leaf(shape, value, 0, &bits, weir_type_size(type));
}

static void scalars_have_their_bits(void)
{
    static const struct {
        weir_type type;
        const char *value;
        uint64_t bits;
    } cases[] = {
        {WEIR_PRED, "true", 1},
        {WEIR_PRED, "0", 0},
        {WEIR_S1, "-1", 1},
        {WEIR_S2, "-2", 2},
        {WEIR_S4, "-1", 0xf},
        {WEIR_U4, "15", 0xf},
        {WEIR_S8, "-128", 0x80},
        {WEIR_U32, "4294967295", 0xffffffff},
        {WEIR_S64, "-9223372036854775808", 0x8000000000000000},
        {WEIR_U64, "18446744073709551615", UINT64_MAX},
        {WEIR_F64, "0.1", 0x3fb999999999999a},
        {WEIR_F64, "4.9e-324", 1},
        {WEIR_F64, "1.7976931348623157e+308", 0x7fefffffffffffff},
        {WEIR_F32, "-0", 0x80000000},
        {WEIR_F32, "1e-06", 0x358637bd},
        {WEIR_F32, "3.40282347e+38", 0x7f7fffff},
        {WEIR_F32, "16777217", 0x4b800000},
        {WEIR_F32, "-nan", 0xffc00000},
        {WEIR_F32, "nan(0x1a)", 0x7f80001a},
        {WEIR_BF16, "-inf", 0xff80},
        {WEIR_BF16, ".1", 0x3dcd},
        {WEIR_F16, "65519.", 0x7bff},
        {WEIR_F16, "6e-8", 1},
        {WEIR_F8E5M2, "57344", 0x7b},
        {WEIR_F8E5M2, "nan", 0x7e},
        {WEIR_F8E4M3, "240", 0x77},
        {WEIR_F8E3M4, "15.5", 0x6f},
        {WEIR_F8E4M3FN, "448", 0x7e},
        {WEIR_F8E4M3FN, "-nan", 0xff},
        {WEIR_F8E4M3FNUZ, "240", 0x7f},
        {WEIR_F8E4M3FNUZ, "-0", 0},
        {WEIR_F8E5M2FNUZ, "57344", 0x7f},
        {WEIR_F8E5M2FNUZ, "nan", 0x80},
        {WEIR_F8E4M3B11FNUZ, "-30", 0xff},
        {WEIR_F8E8M0FNU, "1", 127},
        {WEIR_F8E8M0FNU, "5.9e-39", 0},
        {WEIR_F8E8M0FNU, "nan", 0xff},
        {WEIR_F6E3M2FN, "28", 0x1f},
        {WEIR_F6E2M3FN, "-7.5", 0x3f},
        {WEIR_F4E2M1FN, "-6", 0xf},
        {WEIR_F4E2M1FN, "2.5", 4},
        {WEIR_C64, "(1, -2)", 0xc00000003f800000},
    };
    for (size_t i = 0; i < WR_COUNT(cases); i++)
        check_scalar(cases[i].type, cases[i].value, cases[i].bits);
}

static void every_code_of_a_small_format_survives_printing(void)
{
    static const weir_type types[] = {
        WEIR_F16,      WEIR_BF16,       WEIR_F8E5M2,     WEIR_F8E4M3,        WEIR_F8E3M4,
        WEIR_F8E4M3FN, WEIR_F8E5M2FNUZ, WEIR_F8E4M3FNUZ, WEIR_F8E4M3B11FNUZ, WEIR_F8E8M0FNU,
        WEIR_F6E3M2FN, WEIR_F6E2M3FN,   WEIR_F4E2M1FN,
    };
    for (size_t i = 0; i < WR_COUNT(types); i++) {
        for (uint64_t code = 0; code >> weir_type_bits(types[i]) == 0; code++) {
            const double value = wr_real_decode(types[i], code);
            if (isnan(value))
                continue;
            char text[32];
            snprintf(text, sizeof text, "%.5g", value);
            wr_scanner in = wr_scanner_of(text);
            uint64_t bits;
            CHECK_OK(wr_scan_real(&in, types[i], &bits));
            CHECK_EQUAL(bits, code);
            CHECK_EQUAL(wr_real_encode(types[i], value), code);
        }
    }
}

static void conversion_overflows_as_the_format_does(void)
{
    CHECK_EQUAL(wr_real_encode(WEIR_F16, -65520), 0xfc00);
    CHECK_EQUAL(wr_real_encode(WEIR_F8E4M3FN, 464), 0x7e);
    CHECK_EQUAL(wr_real_encode(WEIR_F8E4M3FN, 465), 0x7f);
    CHECK_EQUAL(wr_real_encode(WEIR_F8E4M3FNUZ, INFINITY), 0x80);
    CHECK_EQUAL(wr_real_encode(WEIR_F4E2M1FN, -100), 0xf);
    CHECK_EQUAL(wr_real_encode(WEIR_F8E8M0FNU, -1), 0xff);
}

static void arrays_are_row_major_whatever_the_layout(void)
{
    const int16_t rows[] = {1, 2, 3, -4, 5, 6};
    check_leaf("s16[2,3]{0,1}", "{ /*i0=0*/ {1, 2, 3},\r\n{-4, 5, 6} }", 0, rows, sizeof rows);
    check_leaf("s16[2,3]", "s16[2,3] {{1,2,3},{-4,5,6}}", 0, rows, sizeof rows);
    check_leaf("s16[1,1]", "1", 0, rows, sizeof *rows);
    check_leaf("f32[2,0]", "{ {}, {} }", 0, rows, 0);
    check_leaf("c128[1]", "{(inf, 0.5)}", 0, (double[]){INFINITY, 0.5}, 2 * sizeof(double));
    const char *tuple = "(c64[], (), (s16[], s16[2]))";
    check_leaf(tuple, "( (1, 2), (), ( 1, {2, 3} ) )", 1, rows, sizeof *rows);
    check_leaf(tuple, "( (1, 2), (), ( 1, {2, 3} ) )", 2, rows + 1, 2 * sizeof *rows);
}

/* If each leaf were found by passing those before it, this would outlast the harness's patience. */
static void a_huge_tuple_has_all_its_leaves(void)
{
    const int count = 300000;
    wr_text text = {0};
    char *string;
    wr_text_format(&text, "e { c = (s32[]");
    for (int i = 1; i < count; i++)
        wr_text_format(&text, ", s32[]");
    for (int i = 0; i < count; i++)
        wr_text_format(&text, "%s%d", i == 0 ? ") constant((" : ", ", i);
    wr_text_format(&text, ")) }");
    CHECK_OK(wr_text_finish(&text, &string, NULL));
    weir_hlo_module *module = read_module(string);
    const weir_hlo_instruction *constant = find(module, NULL, "c");
    for (int i = 0; i < count; i++) {
        void *bytes;
        size_t size;
        CHECK_OK(weir_hlo_literal(constant, (size_t)i, &bytes, &size));
        CHECK_EQUAL(*(int32_t *)bytes, i);
        weir_free(bytes);
    }
    weir_hlo_module_release(module);
    free(string);
}

static void bad_values_fail_only_when_they_are_needed(void)
{
    static const char *const cases[][3] = {
        {"f32[1024]", "{...}", "m.hlo:2: c: the constant's value was elided"},
        {"(f32[9], f32[9])", "...", "print_large_constants"},
        {"s8[]", "128", "s8 cannot hold 128"},
        {"u8[]", "-1", "u8 cannot hold -1"},
        {"pred[]", "2", "pred cannot hold 2"},
        {"s32[]", "1.5", "expected the value's end"},
        {"f16[]", "65520", "f16 cannot hold 65520"},
        {"f64[]", "1e999999999999", "f64 cannot hold"},
        {"f8e4m3fn[]", "inf", "cannot hold inf"},
        {"f4e2m1fn[]", "nan", "cannot hold nan"},
        {"bf16[]", "nan(0x80)", "cannot hold nan(0x80)"},
        {"f32[]", "", "too few entries"},
        {"s32[2,2]", "{{1, 2}, {3}}", "too few entries for dimension 1 of s32[2,2]"},
        {"s32[2]", "{1, 2, 3}", "too many entries"},
        {"u8[1000000000000]", "{1}", "too few entries"},
    };
    for (size_t i = 0; i < WR_COUNT(cases); i++) {
        void *bytes;
        size_t size;
        CHECK_FAILS(decode(cases[i][0], cases[i][1], 0, &bytes, &size), WEIR_MALFORMED,
                    cases[i][2]);
    }
}

int main(void)
{
    RUN(scalars_have_their_bits);
    RUN(every_code_of_a_small_format_survives_printing);
    RUN(conversion_overflows_as_the_format_does);
    RUN(arrays_are_row_major_whatever_the_layout);
    RUN(a_huge_tuple_has_all_its_leaves);
    RUN(bad_values_fail_only_when_they_are_needed);
    return tap_finish();
}
