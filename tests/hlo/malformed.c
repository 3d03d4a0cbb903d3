/* Text that is not a module gets its file, line and cause, and never a crash. */
#include "hal/base/arithmetic.h"
#include "hal/base/text.h"
#include "tests/hlo/modules.h"
#include "tests/support/random.h"

#include <stdio.h>

static void each_fault_is_named(void)
{
    static const struct {
        const char *text;
        const char *message;
    } faults[] = {
        {"", "m.hlo:1: this file is empty"},
        {" \n// nothing\n", "this file is empty"},
        {"HloModule m\n", "m.hlo:1: expected a computation, found the end"},
        {"#loc1 = loc(\"x\")\nmodule @jit_f {}", "StableHLO (MLIR) text, not HLO text. In JAX"},
        {"module @jit_f attributes {a = 1} {\n func.func", "as_text(dialect=\"hlo\")"},
        {"ML\xefR\x01StableHLO", "StableHLO (MLIR) bytecode"},
        {"\n\x05jit_f\x12\x04main", "a binary HLO proto"},
        {"# note\nhlo_module { name: \"m\" }", "protobuf's text format"},
        {"e {\n}", "m.hlo:2: computation e has no instructions"},
        {"e {\n a = f33[] parameter(0) }", "m.hlo:2: f33 is not an element type"},
        {"e { a = f32[-1] parameter(0) }", "negative: -1"},
        {"e { a = f32[99999999999999999999] parameter(0) }", "99999999999999999999 overflows"},
        {"e { a = f32[4294967296,536870912] parameter(0) }", "f32[4294967296,536870912] overflows"},
        {"e { a = u8[0,4294967296,4294967296] parameter(0) }", "overflows"},
        {"e { a = f32[2,3]{0,0} parameter(0) }", "layout of f32[2,3] must list each"},
        {"e { a = f32[2,3]{0} parameter(0) }", "layout of f32[2,3] must list each"},
        {"e { a = f32[] parameter(1) }", "parameter number 1 leaves a gap"},
        {"e { a = f32[] parameter(0)\n b = f32[] parameter(0) }", ":2: parameter number 0 is used"},
        {"e { a = f32[] parameter(0)\n a = f32[] copy(a)\n}", ":2: a is already defined on line 1"},
        {"e {\n\n a = f32[] negate(a) }", ":3: a is not defined before its use"},
        {"e { a = f32[] iota(), x=1, x=2 }", "attribute x is given twice"},
        {"e { a = f32[] iota(), x={(}\n}", ":1: expected ')', found '}'"},
        {"e { a = f32[] iota(),\n x=\"\n\n}", ":2: a string never ends"},
        {"e { a = f32[] iota()\n /* }\n", ":2: a comment never ends"},
        {"e { a = dot() }", "this dot needs its shape"},
        {"e { ROOT a = f32[] iota()\n ROOT b = f32[] iota() }", ":2: a second ROOT"},
        {"e { a = f32[2] iota()\n b = f32[] copy(f32[3] a) }",
         "a is f32[3] here and f32[2] on line 1"},
        {"e () -> f32[3] {\n a = f32[2] iota() }", ":2: shapes disagree: e returns f32[3]"},
        {"e { a = f32[] iota() b = f32[] copy(a#0) }", "f32[] has no element 0"},
        {"e {\n a = f32[] call(), to_apply=f\n}",
         ":2: a calls computation f, which is not defined"},
        {"e {\n a = f32[] call(), to_apply=e\n}", ":2: computation e calls itself"},
        {"f { a = f32[] call(), to_apply=g }\ng { a = ((), f32[]) call-start(), to_apply=f }",
         "f calls itself, in a cycle"},
        {"e { a = f32[] fusion()\n}", ":1: a: fusion needs one computation"},
        {"f { a = f32[] iota() } e { a = f32[] while(), body=f, calls=f }", "needs a condition="},
        {"e { a = f32[] copy-start() b = f32[] async-done() }", "needs its start"},
        {"e { a = f32[] negate-start() }", "must be ((operands), result, ...), not f32[]"},
        {"e { a = ((), f32[]) constant-start() }", "constant cannot be asynchronous"},
        {"e { a = f32[] iota() }\ne { a = f32[] iota() }", ":2: computation e is already defined"},
        {"ENTRY e { a = f32[] iota() }\nENTRY f { a = f32[] iota() }", ":2: a second ENTRY"},
        {"HloModule m e { a = f32[] iota() }\nHloModule n", ":2: a second module"},
        {"HloModule m, entry_computation_layout={()->s32[]}\nENTRY e {\n a = f32[] iota() }",
         ":3: shapes disagree: a is f32[], but entry_computation_layout says s32[]"},
        {"HloModule m, entry_computation_layout={(f32[])->f32[]}\nENTRY e { a = f32[] iota() }",
         ":1: entry_computation_layout has 1 parameters, but the entry has 0"},
        {"HloModule m, input_output_alias={ {}: (1, {}) }\ne { a = f32[] parameter(0) }",
         ":1: input_output_alias: the entry has no parameter 1"},
        {"HloModule m, input_output_alias={ {}: 0 } e { a = f32[] parameter(0) b = f64[] iota() }",
         "differ in size"},
        {"HloModule m, input_output_alias={ {0}: 0, {1}: 0 } e { a = f32[] parameter(0) b = "
         "tuple(a, a) }",
         "aliased twice"},
    };
    for (size_t i = 0; i < WR_COUNT(faults); i++) {
        weir_hlo_module *module;
        tap_context("%s", faults[i].text);
        CHECK_FAILS(try_to_read(faults[i].text, &module), WEIR_MALFORMED, faults[i].message);
    }
}

static void a_file_name_stays_text(void)
{
    weir_hlo_module *module;
    CHECK_FAILS(weir_hlo_read("HloModule m\n\0", 13, "%s\033[2J", &module), WEIR_MALFORMED,
                "%s\\x1b[2J:2: the text holds a NUL byte");
}

static void check_limit(wr_text *text, const char *message)
{
    char *string;
    weir_hlo_module *module;
    CHECK_OK(wr_text_finish(text, &string, NULL));
    CHECK_FAILS(try_to_read(string, &module), WEIR_LIMIT_EXCEEDED, message);
    free(string);
}

static void nesting_has_limits(void)
{
    static const struct {
        const char *start;
        const char *repeated;
        const char *message;
    } cases[] = {
        {"e { a = ", "(", "tuples are nested more than 64 deep"},
        {"e { a = f32[] constant(", "{", "brackets are nested more than 256 deep"},
        {"e { a = f32[] iota(), x=", "[", "brackets are nested"},
        {"HloModule m, x=", "{", "brackets are nested"},
        {"e { a = f32[", "1,", "rank is above the limit of 64"},
        {"e { a = f32[1]{0:", "T(1)", "a layout is longer"},
        {"e { a = ", "f32[] negate(", "instructions are nested"},
        {"e ", "{ a = f32[] call(), to_apply=", "instructions are nested"},
    };
    for (size_t i = 0; i < WR_COUNT(cases); i++) {
        wr_text text = {0};
        wr_text_format(&text, "%s", cases[i].start);
        while (!text.failed && text.bytes.count < 1000000)
            wr_text_append(&text, cases[i].repeated, strlen(cases[i].repeated));
        check_limit(&text, cases[i].message);
    }
}

static void shapes_that_are_left_out_have_a_limit(void)
{
    wr_text text = {0};
    wr_text_format(&text, "e { a = f32[] iota()\n t0 = tuple(a");
    for (int i = 1; i < 1024; i++)
        wr_text_format(&text, ", a");
    for (int i = 1; i <= 1024; i++)
        wr_text_format(&text, ")\n t%d = copy(t%d", i, i - 1);
    wr_text_format(&text, ") }");
    check_limit(&text, "m.hlo:1026: the tuples whose shapes are left out hold more than 1048576");
}

static void calls_have_a_limit_in_either_order(void)
{
    const int depth = 257;
    for (int callers_first = 0; callers_first <= 1; callers_first++) {
        wr_text text = {0};
        wr_text_format(&text, "c0 { a = f32[] iota() }\n");
        for (int i = 1; i < depth; i++) {
            const int level = callers_first ? depth - i : i;
            wr_text_format(&text, "c%d { a = f32[] call(), to_apply=c%d }\n", level, level - 1);
        }
        check_limit(&text, "calls are nested more than 256 deep");
    }
}

static size_t read_sample(char *text, size_t capacity)
{
    FILE *file = fopen(tap_source_path("tests/data/stream_from_host/optimized.hlo"), "rb");
    CHECK(file != NULL);
    const size_t size = fread(text, 1, capacity, file);
    fclose(file);
    CHECK(size > 0 && size < capacity);
    return size;
}

/* The text is given its own allocation, so that a sanitizer sees a read past its end. */
static weir_status read_and_number(const char *text, size_t size)
{
    char *exact = wr_duplicate(text, size, 1);
    weir_hlo_module *module = NULL;
    weir_hlo_streams *streams = NULL;
    weir_status status = weir_hlo_read(exact, size, "m.hlo", &module);
    free(exact);
    if (status == WEIR_OK)
        status = weir_hlo_streams_create(module, NULL, &streams);
    weir_hlo_streams_release(streams);
    weir_hlo_module_release(module);
    return status;
}

static void a_dump_cut_anywhere_is_refused(void)
{
    static char text[16384];
    const size_t size = read_sample(text, sizeof text);
    const size_t last_brace = (size_t)((char *)memrchr(text, '}', size) - text);
    for (size_t cut = 0; cut <= last_brace; cut++) {
        tap_context("cut to %zu bytes", cut);
        CHECK_FAILS(read_and_number(text, cut), WEIR_MALFORMED,
                    cut > strlen("HloModule") ? "cut short" : "m.hlo:1: ");
    }
    CHECK_OK(read_and_number(text, last_brace + 1));
}

static void a_damaged_dump_is_read_or_located(void)
{
    static char text[16384];
    static const char replacements[] = "(){}[],=%\"/*#-0 9\n:<?";
    const size_t size = read_sample(text, sizeof text);
    for (unsigned seed = 0; seed < tap_cases(3000); seed++) {
        rng random = {seed};
        char *victim = &text[rng_below(&random, size)];
        const char original = *victim;
        *victim = replacements[rng_below(&random, sizeof replacements)];
        tap_context("seed %u", seed);
        if (read_and_number(text, size) != WEIR_OK)
            CHECK(strncmp(weir_error_message(), "m.hlo:", strlen("m.hlo:")) == 0);
        *victim = original;
    }
}

int main(void)
{
    RUN(each_fault_is_named);
    RUN(a_file_name_stays_text);
    RUN(nesting_has_limits);
    RUN(shapes_that_are_left_out_have_a_limit);
    RUN(calls_have_a_limit_in_either_order);
    RUN(a_dump_cut_anywhere_is_refused);
    RUN(a_damaged_dump_is_read_or_located);
    return tap_finish();
}
