#include "hal/hlo/literal.h"

#include "hal/base/memory.h"
#include "hal/hlo/real.h"
#include "hal/tensor/type.h"

#include <inttypes.h>

struct wr_hlo_literal {
    wr_scanner text;
    const char *starts[]; /* Of each leaf of a tuple; NULL beyond a fault in the text. */
};

typedef struct literal_decoder {
    wr_scanner in;
    const weir_hlo_shape *shape;
    unsigned char *next;
} literal_decoder;

static void store(literal_decoder *d, weir_type type, uint64_t bits)
{
    for (uint32_t left = weir_type_size(type); left > 0; left--, bits >>= 8)
        *d->next++ = (unsigned char)bits;
}

static weir_status decode_integer(literal_decoder *d)
{
    const weir_type type = d->shape->type;
    const uint64_t mask = type == WEIR_PRED ? 1 : UINT64_MAX >> (64 - weir_type_bits(type));
    bool negative = false;
    uint64_t magnitude = wr_scan_accept_word(&d->in, "true");
    if (magnitude == 0 && !wr_scan_accept_word(&d->in, "false"))
        WR_TRY(wr_scan_magnitude(&d->in, &negative, &magnitude));
    /* XLA reads every integer as 64 bits, so those of that width may be written with either sign.
     */
    const bool is_signed = wr_type_is_signed(type) || type == WEIR_U64;
    const uint64_t most_negative = is_signed ? mask / 2 + 1 : 0;
    const uint64_t most_positive = wr_type_is_signed(type) ? mask / 2 : mask;
    if (magnitude > (negative ? most_negative : most_positive))
        return wr_fail(WEIR_MALFORMED, "%s cannot hold %s%" PRIu64, weir_type_name(type),
                       negative ? "-" : "", magnitude);
    store(d, type, (negative ? 0 - magnitude : magnitude) & mask);
    return WEIR_OK;
}

static weir_status decode_real(literal_decoder *d, weir_type type)
{
    uint64_t bits;
    WR_TRY(wr_scan_real(&d->in, type, &bits));
    store(d, type, bits);
    return WEIR_OK;
}

static weir_status decode_element(literal_decoder *d)
{
    const weir_type type = d->shape->type;
    if (wr_type_is_integer(type))
        return decode_integer(d);
    if (type != WEIR_C64 && type != WEIR_C128)
        return decode_real(d, type);
    const weir_type part = type == WEIR_C64 ? WEIR_F32 : WEIR_F64;
    WR_TRY(wr_scan_expect(&d->in, '('));
    WR_TRY(decode_real(d, part));
    WR_TRY(wr_scan_expect(&d->in, ','));
    WR_TRY(decode_real(d, part));
    return wr_scan_expect(&d->in, ')');
}

static weir_status decode_axis(literal_decoder *d, uint32_t axis)
{
    if (axis == d->shape->rank)
        return decode_element(d);
    WR_TRY(wr_scan_expect(&d->in, '{'));
    const int64_t size = d->shape->dimensions[axis];
    int64_t count = 0;
    for (; count < size && wr_scan_peek(&d->in) != '}'; count++) {
        WR_TRY(decode_axis(d, axis + 1));
        wr_scan_accept(&d->in, ','); /* As in XLA, a space is enough. */
    }
    if (count == size && wr_scan_accept(&d->in, '}'))
        return WEIR_OK;
    return wr_fail(WEIR_MALFORMED, "the value has too %s entries for dimension %u of %s",
                   count < size ? "few" : "many", axis, wr_hlo_shape_format(d->shape).text);
}

static weir_status check_not_elided(wr_scanner in)
{
    wr_scan_accept(&in, '{');
    if (!wr_scan_accept_text(&in, "..."))
        return WEIR_OK;
    return wr_fail(WEIR_MALFORMED,
                   "the constant's value was elided, as {...}. Dump the module with "
                   "XLA_FLAGS=--xla_dump_large_constants=true, or give weir.compile() JAX's object "
                   "in place of its text, or print `compiled` with\n"
                   "from jaxlib._hlo import HloPrintOptions; options = HloPrintOptions(); "
                   "options.print_large_constants = True; "
                   "text = compiled.runtime_executable().hlo_modules()[0].to_string(options)");
}

/* Old releases of XLA repeat an array's shape before its value. */
static void skip_repeated_shape(wr_scanner *in)
{
    wr_scanner ahead = *in;
    if (wr_scan_word(&ahead).length > 0 && wr_scan_here(&ahead) == '[' &&
        wr_scan_skip_group(&ahead) == WEIR_OK)
        *in = ahead;
}

/* Passes the value of a shape within a tuple, and notes in `starts`, if given, where its leaves
 * are. */
static weir_status pass_value(wr_scanner *in, const weir_hlo_shape *shape, const char **starts)
{
    wr_word value;
    if (shape->kind != WEIR_HLO_TUPLE) {
        if (starts)
            *starts = in->at;
        skip_repeated_shape(in);
        return wr_scan_value(in, &value);
    }
    WR_TRY(check_not_elided(*in));
    WR_TRY(wr_scan_expect(in, '('));
    for (uint32_t part = 0; part < shape->part_count; part++) {
        if (part > 0)
            WR_TRY(wr_scan_expect(in, ','));
        WR_TRY(
            pass_value(in, shape->parts[part], starts ? starts + shape->first_leaves[part] : NULL));
    }
    return wr_scan_expect(in, ')');
}

const wr_hlo_literal *wr_hlo_literal_create(wr_arena *arena, const weir_hlo_shape *shape,
                                            wr_word text)
{
    const size_t count = shape && shape->kind == WEIR_HLO_TUPLE ? shape->leaf_count : 0;
    const char *copy = wr_arena_string(arena, text.text, text.length);
    wr_hlo_literal *literal = wr_arena_allocate(arena, 1, sizeof *literal + count * sizeof(char *));
    if (!copy || !literal)
        return NULL;
    wr_scanner in = literal->text = (wr_scanner){copy, copy + text.length};
    if (count > 0) /* A fault matters only if a leaf beyond it is asked for. */
        (void)pass_value(&in, shape, literal->starts);
    return literal;
}

/* Moves from the value of a constant to that of one of its leaves. */
static weir_status find_leaf(literal_decoder *d, const wr_hlo_literal *literal, uint32_t leaf)
{
    if (d->shape->kind == WEIR_HLO_TUPLE) {
        if (!literal->starts[leaf])
            return pass_value(&d->in, d->shape, NULL); /* It meets the same fault again. */
        d->in.at = literal->starts[leaf];
        d->shape = wr_hlo_shape_leaf(d->shape, leaf);
    }
    skip_repeated_shape(&d->in);
    return WEIR_OK;
}

static weir_status check_decodable(const literal_decoder *d)
{
    if (d->shape->kind != WEIR_HLO_ARRAY || d->shape->dynamic != 0)
        return wr_fail(WEIR_UNSUPPORTED, "a constant of shape %s has no fixed elements",
                       wr_hlo_shape_format(d->shape).text);
    if (d->shape->element_count > 0)
        WR_TRY(check_not_elided(d->in));
    if (d->shape->element_count > d->in.end - d->in.at) /* So short text allocates little. */
        return wr_fail(WEIR_MALFORMED, "the value has too few entries for %s",
                       wr_hlo_shape_format(d->shape).text);
    return WEIR_OK;
}

static weir_status decode(const weir_hlo_instruction *constant, uint32_t leaf, void **out_bytes)
{
    literal_decoder d = {.in = constant->literal->text, .shape = constant->shape};
    WR_TRY(find_leaf(&d, constant->literal, leaf));
    WR_TRY(check_decodable(&d));
    unsigned char *bytes =
        wr_allocate((size_t)d.shape->element_count, weir_type_size(d.shape->type));
    if (!bytes)
        return WEIR_OUT_OF_MEMORY;
    d.next = bytes;
    weir_status status = WEIR_OK;
    if (d.shape->element_count > 0) {
        /* XLA lets a lone element go without its braces. */
        const bool is_bare = d.shape->element_count == 1 && wr_scan_peek(&d.in) != '{';
        status = is_bare ? decode_element(&d) : decode_axis(&d, 0);
        const char *followers = d.shape == constant->shape ? "" : ",)";
        if (status == WEIR_OK && !strchr(followers, wr_scan_peek(&d.in)))
            status = wr_scan_fail(&d.in, "the value's end");
    }
    if (status == WEIR_OK)
        *out_bytes = bytes;
    else
        free(bytes);
    return status;
}

weir_status weir_hlo_literal(const weir_hlo_instruction *constant, size_t leaf, void **out_bytes,
                             size_t *out_size)
{
    WR_REQUIRE(constant);
    WR_REQUIRE(out_bytes);
    WR_REQUIRE(out_size);
    if (constant->opcode != WR_HLO_CONSTANT)
        return wr_hlo_fail(constant, WEIR_INVALID_ARGUMENT, "%s is not a constant",
                           constant->opcode_text);
    if (leaf >= constant->shape->leaf_count)
        return wr_hlo_fail(constant, WEIR_OUT_OF_RANGE, "%s has no leaf %zu",
                           wr_hlo_shape_format(constant->shape).text, leaf);
    const weir_status status = decode(constant, (uint32_t)leaf, out_bytes);
    if (status != WEIR_OK)
        return wr_hlo_fail_in(constant, status);
    const weir_hlo_shape *shape = wr_hlo_shape_leaf(constant->shape, (uint32_t)leaf);
    *out_size = (size_t)shape->element_count * weir_type_size(shape->type);
    return WEIR_OK;
}
