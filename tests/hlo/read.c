/* What the reader makes of valid text, old and new, as <weir/hlo.h> shows it. */
#include "hal/hlo/module.h"
#include "tests/hlo/modules.h"

#include <stdlib.h>

static weir_hlo_shape_info about_shape(const weir_hlo_shape *shape)
{
    weir_hlo_shape_info info = {sizeof info};
    CHECK_OK(weir_hlo_shape_describe(shape, &info));
    return info;
}

static weir_hlo_module_info about_module(const weir_hlo_module *module)
{
    weir_hlo_module_info info = {sizeof info};
    CHECK_OK(weir_hlo_module_describe(module, &info));
    return info;
}

static const weir_hlo_shape *shape_of(const weir_hlo_module *module, const char *name)
{
    return about(find(module, NULL, name)).shape;
}

static void check_callee(const weir_hlo_module *module, const char *caller, size_t place,
                         const char *name)
{
    const weir_hlo_instruction_info info = about(find(module, NULL, caller));
    CHECK(place < info.callee_count);
    CHECK_TEXT(about_computation(info.callees[place]).name, name);
}

static void check_difference(const void *text, size_t size, size_t root_line)
{
    weir_hlo_module *module;
    CHECK_OK(weir_hlo_read(text, size, NULL, &module));
    const weir_hlo_computation_info entry = about_computation(about_module(module).entry);
    const weir_hlo_instruction_info root = about(entry.root);
    CHECK_TEXT(entry.name, "e");
    CHECK_EQUAL(entry.instruction_count, 3);
    CHECK_EQUAL(entry.parameter_count, 2);
    CHECK_TEXT(root.name, "d.1");
    CHECK_TEXT(root.opcode, "subtract");
    CHECK_TEXT(wr_hlo_shape_format(root.shape).text, "f32[2]");
    CHECK_EQUAL(root.line, root_line);
    CHECK_EQUAL(root.operand_count, 2);
    CHECK(root.operands[0] == entry.parameters[1] && root.operands[1] == entry.parameters[0]);
    weir_hlo_module_release(module);
}

static void every_spelling_gives_one_module(void)
{
    static const struct {
        size_t root_line;
        const char *text;
    } spellings[] = {
        {5, "HloModule m\nENTRY e {\n a = f32[2] parameter(0)\n b = f32[2] parameter(1)\n"
            " ROOT d.1 = f32[2] subtract(b, a)\n}\n"},
        {1, "e{a=f32[2]parameter(0)b=f32[2]parameter(1)d.1=f32[2]subtract(b,a)}"},
        {4, "\xef\xbb\xbfHloModule m\r\nENTRY e {\r\n\tb\t= f32[2] parameter(1) a = f32[2] "
            "parameter(0), sharding={replicated}\r\n\tROOT d.1 = subtract(b, a)\r\n}"},
        {5,
         "HloModule m:\nENTRY %e (a: f32[2], b: f32[2]) -> f32[2] {\n%a = f32[2]{0} parameter(0)\n"
         "%b = f32[2]{0} parameter(1)\nROOT %d.1 = f32[2]{0} subtract(f32[2]{0} %b, f32[2] %a)}"},
        {5, "// it's {\nHloModule m /* \" */\nENTRY e { a = f32[2] /* \n */ parameter(0) // }\n"
            "b = f32[2] parameter(1), x={/*}*/ y=\"}\\\"//\"} ROOT d.1 = f32[2] subtract(b, "
            "/*index=1*/a)} // end"},
        {9,
         "HloModule m, is_scheduled=true\nFileNames\n1 \"a b.py\"\nFunctionNames\n1 \"<module>\"\n"
         "FileLocations 1 {file_name_id=1 line=3}\nStackFrames 1 {file_location_id=1}\nENTRY e {\n"
         "a = f32[2] parameter(0) b = f32[2] parameter(1) ROOT d.1 = f32[2] subtract(b, a), "
         "metadata={op_name=\"x\" stack_frame_id=1}}, execution_thread=\"main\""},
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        tap_context("spelling %zu", i);
        check_difference(spellings[i].text, strlen(spellings[i].text), spellings[i].root_line);
    }
    for (size_t big_endian = 0; big_endian <= 1; big_endian++) {
        unsigned char wide[512] = {0xff, 0xff};
        const size_t length = strlen(spellings[0].text);
        wide[!big_endian] = 0xfe;
        for (size_t i = 0; i < length; i++)
            wide[2 + 2 * i + big_endian] = (unsigned char)spellings[0].text[i];
        check_difference(wide, 2 + 2 * length, spellings[0].root_line);
        check_difference(wide, 3 + 2 * length, spellings[0].root_line);
        weir_hlo_module *module;
        wide[4 + !big_endian] = 0xdc; /* The second half of a pair, without a first. */
        CHECK_FAILS(weir_hlo_read(wide, 2 + 2 * length, "m.hlo", &module), WEIR_MALFORMED,
                    "m.hlo: byte 4 is not valid UTF-16");
    }
}

static void shapes_keep_their_layouts(void)
{
    weir_hlo_module *module =
        read_module("e { a = s4[2,<=3,?]{0,2,1:T(8,128)(2,1)E(4)S(5)} parameter(0)\n"
                    "b = (token[], (), (f32[2,3], opaque[]), pred[]{:S(1)}) parameter(1)\n"
                    "c = f32[2,3]{1,0} parameter(2)\n d = f32[2,3] parameter(3)\n"
                    "spaced = f32[2,3] {0,1} parameter(4)\n buffer = b(f32[2,3]) parameter(5)\n"
                    "high = u8[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,7] parameter(6) }");
    const weir_hlo_shape_info a = about_shape(shape_of(module, "a"));
    CHECK(a.kind == WEIR_HLO_ARRAY && a.type == WEIR_S4 && a.rank == 3);
    CHECK_BYTES(a.dimensions, ((int64_t[]){2, 3, WEIR_HLO_UNBOUNDED}), 3 * sizeof(int64_t));
    CHECK_BYTES(a.minor_to_major, ((int64_t[]){0, 2, 1}), 3 * sizeof(int64_t));
    CHECK(a.dynamic_dimensions == 6 && a.element_bits == 4 && a.memory_space == 5);
    CHECK_TEXT(a.tiling, "T(8,128)(2,1)");

    const weir_hlo_shape *b = shape_of(module, "b");
    CHECK_TEXT(wr_hlo_shape_format(b).text, "(token[], (), (f32[2,3], opaque[]), pred[])");
    CHECK(about_shape(b).part_count == 4 && about_shape(b).leaf_count == 4);
    CHECK(wr_hlo_shape_leaf(b, 1) == shape_of(module, "c"));
    CHECK_EQUAL(wr_hlo_shape_leaf(b, 3)->memory_space, 1);
    CHECK(shape_of(module, "d") == shape_of(module, "c"));
    CHECK_EQUAL(about_shape(shape_of(module, "spaced")).minor_to_major[0], 0);
    CHECK(about_shape(shape_of(module, "buffer")).tiling != NULL);
    CHECK_EQUAL(about_shape(shape_of(module, "high")).dimensions[19], 7);
    weir_hlo_module_release(module);
}

static void callees_are_in_xlas_order(void)
{
    weir_hlo_module *module = read_module(
        "ENTRY e { p = pred[] parameter(0)\n"
        "w = pred[] while(p), condition=%f, body=g\n"
        "c = pred[] conditional(p, p, p), false_computation=f, true_computation=g\n"
        "s = pred[] conditional(p, p, p), branch_computations={f, %g}, control-predecessors={c, "
        "w}\n"
        "i = pred[] call(p), to_apply={ x = pred[] parameter(0) ROOT y = pred[] not(x) } }\n"
        "f { p = pred[] parameter(0) } g { p = pred[] parameter(0) }");
    check_callee(module, "w", 0, "g");
    check_callee(module, "w", 1, "f");
    check_callee(module, "c", 0, "g");
    check_callee(module, "s", 0, "f");
    check_callee(module, "s", 1, "g");
    const weir_hlo_instruction_info s = about(find(module, NULL, "s"));
    CHECK(s.control_predecessor_count == 2 && s.control_predecessors[1] == find(module, NULL, "w"));
    const weir_hlo_computation *in_place = about(find(module, NULL, "i")).callees[0];
    CHECK_TEXT(about(about_computation(in_place).root).opcode, "not");
    weir_hlo_module_release(module);
}

static void a_short_form_calls_a_hidden_computation(void)
{
    weir_hlo_module *module =
        read_module("f { p = f32[2] parameter(0) }\n"
                    "e { p = f32[2] parameter(0)\n"
                    "s = ((f32[2]), f32[2], u32[]) fusion-start(p), kind=kLoop, calls=f\n"
                    "d = f32[2] fusion-done(s), calls=f\n"
                    "n = ((f32[2]), f32[2]) novel-start(p) m = f32[2] novel-done(n)\n"
                    "o = f32[2] fresh-start(p) q = f32[2] fresh-done(o) }");
    CHECK_EQUAL(about_module(module).computation_count, 2);
    const weir_hlo_instruction_info start = about(find(module, NULL, "s"));
    CHECK_TEXT(start.opcode, "async-start");
    const weir_hlo_computation_info hidden = about_computation(start.callees[0]);
    const weir_hlo_instruction_info fusion = about(hidden.root);
    CHECK_TEXT(fusion.opcode, "fusion");
    CHECK(fusion.shape == shape_of(module, "p") && fusion.operands[0] == hidden.parameters[0]);
    CHECK_TEXT(about_computation(fusion.callees[0]).name, "f");
    CHECK_TEXT(weir_hlo_attribute_text(hidden.root, "kind"), "kLoop");
    CHECK_EQUAL(about(find(module, NULL, "d")).callee_count, 0);
    CHECK_TEXT(about(find(module, NULL, "m")).opcode, "async-done");
    CHECK_TEXT(about(find(module, NULL, "q")).opcode, "fresh-done");
    weir_hlo_module_release(module);
}

static void shorthands_become_instructions(void)
{
    weir_hlo_module *module =
        read_module("e { t = (s32[], (c64[3], u8[])) parameter(0)\n"
                    "a = c64[3] add(t#1#0, c64[3] t#1#0)\n"
                    "b = tuple(abs(a), compare(t#0, s32[] constant(7)), after-all())\n"
                    "g = get-tuple-element(b), index=1 }");
    const weir_hlo_instruction_info a = about(find(module, NULL, "a"));
    CHECK(a.operands[0] == a.operands[1]);
    CHECK_TEXT(about(a.operands[0]).opcode, "get-tuple-element");
    CHECK_TEXT(weir_hlo_attribute_text(about(a.operands[0]).operands[0], "index"), "1");
    CHECK_TEXT(wr_hlo_shape_format(shape_of(module, "b")).text, "(f32[3], pred[], token[])");
    CHECK_TEXT(wr_hlo_shape_format(shape_of(module, "g")).text, "pred[]");
    weir_hlo_module_release(module);
}

static void check_integers(const weir_hlo_instruction *instruction, const char *name,
                           const int64_t *expected, size_t expected_count)
{
    int64_t values[8];
    size_t count;
    CHECK_OK(weir_hlo_attribute_integers(instruction, name, 8, values, &count));
    CHECK_EQUAL(count, expected_count);
    CHECK_BYTES(values, expected, count * sizeof *values);
}

static void check_string(const weir_hlo_instruction *instruction, const char *name, const char *key,
                         const char *expected)
{
    char *string;
    size_t size;
    CHECK_OK(weir_hlo_attribute_string(instruction, name, key, &string, &size));
    CHECK_TEXT(string, expected);
    CHECK_EQUAL(size, strlen(expected));
    weir_free(string);
}

static void attributes_are_kept_and_decoded(void)
{
    weir_hlo_module *module = read_module(
        "e { x = f32[] never-seen(), index=-3, dimensions={2, /*1*/0}, none={}, "
        "labels=b01f_01io->b0,\n"
        "slice={[0:4], [1:9:2]}, padding=-1_2x0_3_1, target=\"a\\n\\\"\\303\\251\\x41\\\\\",\n"
        "groups=mesh['x'=2] {'x'}, iota=[2,2]<=[4]T(1,0), literal=s32[] 5, metadata={a=\"b\" "
        "line=7},\n"
        "frontend_attributes={a.b=\"x,a=y\",json={\"a\":1},a=\"z\"} }");
    const weir_hlo_instruction *x = find(module, NULL, "x");
    CHECK_TEXT(about(x).opcode, "never-seen");
    CHECK_EQUAL(about(x).attribute_count, 12);
    CHECK_TEXT(weir_hlo_attribute_text(x, "labels"), "b01f_01io->b0");
    CHECK_TEXT(weir_hlo_attribute_text(x, "groups"), "mesh['x'=2] {'x'}");
    CHECK_TEXT(weir_hlo_attribute_text(x, "iota"), "[2,2]<=[4]T(1,0)");
    CHECK_TEXT(weir_hlo_attribute_text(x, "literal"), "s32[] 5");
    check_integers(x, "index", (int64_t[]){-3}, 1);
    check_integers(x, "dimensions", (int64_t[]){2, 0}, 2);
    check_integers(x, "none", (int64_t[]){0}, 0);
    check_integers(x, "slice", (int64_t[]){0, 4, 1, 1, 9, 2}, 6);
    check_integers(x, "padding", (int64_t[]){-1, 2, 0, 0, 3, 1}, 6);
    check_string(x, "target", NULL, "a\n\"\303\251A\\");
    check_string(x, "metadata", "line", "7");
    check_string(x, "frontend_attributes", "a", "z");
    check_string(x, "frontend_attributes", "json", "{\"a\":1}");

    int64_t value;
    size_t count;
    char *string;
    CHECK_FAILS(weir_hlo_attribute_integers(x, "slice", 1, &value, &count), WEIR_OUT_OF_RANGE, "6");
    CHECK_FAILS(weir_hlo_attribute_integers(x, "labels", 1, &value, &count), WEIR_MALFORMED,
                "m.hlo:1: x: attribute labels: expected an integer");
    CHECK_FAILS(weir_hlo_attribute_integers(x, "k", 1, &value, &count), WEIR_NOT_FOUND, "k");
    CHECK_FAILS(weir_hlo_attribute_string(x, "metadata", "b", &string, NULL), WEIR_NOT_FOUND, "b");
    weir_hlo_module_release(module);
}

static void the_header_lays_out_the_entry(void)
{
    weir_hlo_module *module = read_module(
        "HloModule jit_f, input_output_alias={ {1,0}: (1, {1}, must-alias), {0}: 0 },\n"
        "entry_computation_layout={(f32[2,3]{0,1:S(5)}, (u8[], s32[]))->(f32[2,3]{0,1}, (s32[]))}\n"
        "ENTRY e { a = f32[2,3] parameter(0) b = (u8[], s32[]) parameter(1)\n"
        "ROOT r = (f32[2,3], (s32[])) custom-call(a, b) }");
    const weir_hlo_module_info info = about_module(module);
    CHECK_TEXT(info.name, "jit_f");
    CHECK_EQUAL(about_shape(info.parameter_shapes[0]).memory_space, 5);
    CHECK_EQUAL(about_shape(about_shape(info.result_shape).parts[0]).minor_to_major[0], 0);
    CHECK_EQUAL(module->alias_count, 2);
    const wr_hlo_alias *alias = module->aliases;
    CHECK(alias[0].output_leaf == 1 && alias[0].parameter == 1 && alias[0].parameter_leaf == 1);
    CHECK_EQUAL(alias[1].parameter, 0);
    weir_hlo_module_release(module);
}

static void every_opcode_is_found_by_its_text(void)
{
    for (int opcode = WR_HLO_ABS; opcode <= WR_HLO_XOR; opcode++) {
        const char *text = wr_hlo_opcode_text((wr_hlo_opcode)opcode);
        CHECK_EQUAL(wr_hlo_opcode_from_text(text, strlen(text)), opcode);
    }
    CHECK_EQUAL(wr_hlo_opcode_from_text("add", 2), WR_HLO_UNKNOWN);
}

int main(void)
{
    RUN(every_spelling_gives_one_module);
    RUN(shapes_keep_their_layouts);
    RUN(callees_are_in_xlas_order);
    RUN(a_short_form_calls_a_hidden_computation);
    RUN(shorthands_become_instructions);
    RUN(attributes_are_kept_and_decoded);
    RUN(the_header_lays_out_the_entry);
    RUN(every_opcode_is_found_by_its_text);
    return tap_finish();
}
