/* LZMA: literals and matches, coded bit by bit with a range coder whose odds adapt. */
#include "backends/gpu/lzma.h"
#include "hal/base/arithmetic.h"
#include <stdint.h>

enum {
    HEADER_SIZE = 13,
    /* The only properties read: 3 bits of the last byte and 2 of the position select the odds. */
    PROPERTIES = 0x5d,
    LITERAL_CONTEXT_BITS = 3,
    PHASES = 4,
    /* A state sums up the last few packets. Those from FIRST_MATCH_STATE on end in a match. */
    STATES = 12,
    FIRST_MATCH_STATE = 7,
    MIN_LENGTH = 2,
    /* A distance's slot gives its length in bits and its top two bits. */
    SLOT_BITS = 6,
    FIRST_FAR_SLOT = 14,
    FAR_LOW_BITS = 4,
    ODDS_BITS = 11,
    ADAPTATION_SHIFT = 5
};

/* How far the chance of a 0 is from even, in units of 2^-ODDS_BITS. So all odds start as zero. */
typedef int16_t odds;

typedef struct length_odds {
    odds is_not_short, is_long;
    odds short_ones[PHASES][8], middle_ones[PHASES][8], long_ones[256];
} length_odds;

typedef struct decoder {
    const unsigned char *next, *end;
    bool cut_short;
    uint32_t range, code;
    unsigned state;
    uint32_t distances[4]; /* Of the latest matches, each less one. */
    odds is_match[STATES][PHASES], is_repeat[STATES], is_several[STATES][PHASES];
    odds is_older[3][STATES];
    odds literals[1 << LITERAL_CONTEXT_BITS][3][256];
    odds slots[4][1 << SLOT_BITS], near_bits[FIRST_FAR_SLOT][32], far_bits[1 << FAR_LOW_BITS];
    length_odds new_lengths, repeat_lengths;
} decoder;

static inline void take_byte(decoder *d)
{
    d->cut_short |= d->next == d->end;
    d->code = d->code << 8 | (d->cut_short ? 0u : *d->next++);
}

static inline void widen_range(decoder *d)
{
    if (d->range < 1u << 24) {
        d->range <<= 8;
        take_byte(d);
    }
}

static inline unsigned read_bit(decoder *d, odds *o)
{
    const int chance = *o + (1 << (ODDS_BITS - 1));
    const uint32_t bound = (d->range >> ODDS_BITS) * (uint32_t)chance;
    const bool bit = d->code >= bound;
    if (bit) {
        d->code -= bound;
        d->range -= bound;
        *o = (odds)(*o - (chance >> ADAPTATION_SHIFT));
    } else {
        d->range = bound;
        *o = (odds)(*o + (((1 << ODDS_BITS) - chance) >> ADAPTATION_SHIFT));
    }
    widen_range(d);
    return bit;
}

static uint32_t read_even_bits(decoder *d, unsigned count)
{
    uint32_t value = 0;
    while (count-- > 0) {
        d->range >>= 1;
        const bool bit = d->code >= d->range;
        d->code -= bit ? d->range : 0;
        value = value << 1 | bit;
        widen_range(d);
    }
    return value;
}

/* The bits read so far choose the odds of the next. */
static unsigned read_high_bit_first(decoder *d, odds *tree, unsigned count)
{
    unsigned node = 1;
    while (node < 1u << count)
        node = node << 1 | read_bit(d, &tree[node]);
    return node - (1u << count);
}

static unsigned read_low_bit_first(decoder *d, odds *tree, unsigned count)
{
    const unsigned reversed = read_high_bit_first(d, tree, count);
    unsigned value = 0;
    for (unsigned i = 0; i < count; i++)
        value = value << 1 | (reversed >> i & 1);
    return value;
}

/* After a match, the byte that would have gone on with it is a guide, until a bit differs. */
static unsigned char read_literal(decoder *d, const unsigned char *out, size_t position)
{
    odds(*trees)[256] = d->literals[position ? out[position - 1] >> (8 - LITERAL_CONTEXT_BITS) : 0];
    bool guided = d->state >= FIRST_MATCH_STATE;
    const unsigned guide = guided ? out[position - d->distances[0] - 1] : 0;
    unsigned node = 1;
    for (int shift = 7; shift >= 0; shift--) {
        const unsigned expected = guide >> shift & 1;
        const unsigned bit = read_bit(d, &trees[guided ? 1 + expected : 0][node]);
        guided = guided && bit == expected;
        node = node << 1 | bit;
    }
    static const unsigned char next_state[STATES] = {0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 4, 5};
    d->state = next_state[d->state];
    return (unsigned char)node;
}

static unsigned read_length(decoder *d, length_odds *o, size_t phase)
{
    if (!read_bit(d, &o->is_not_short))
        return MIN_LENGTH + read_high_bit_first(d, o->short_ones[phase], 3);
    if (!read_bit(d, &o->is_long))
        return MIN_LENGTH + 8 + read_high_bit_first(d, o->middle_ones[phase], 3);
    return MIN_LENGTH + 16 + read_high_bit_first(d, o->long_ones, 8);
}

static uint32_t read_distance(decoder *d, unsigned length)
{
    const unsigned slot =
        read_high_bit_first(d, d->slots[WR_MIN(length - MIN_LENGTH, 3u)], SLOT_BITS);
    if (slot < 4)
        return slot;
    const unsigned count = slot / 2 - 1;
    const uint32_t top = (2 | (slot & 1)) << count;
    if (slot < FIRST_FAR_SLOT)
        return top | read_low_bit_first(d, d->near_bits[slot], count);
    const uint32_t middle = read_even_bits(d, count - FAR_LOW_BITS) << FAR_LOW_BITS;
    return top | middle | read_low_bit_first(d, d->far_bits, FAR_LOW_BITS);
}

/* Puts `distance` first among the latest, in place of the one at `rank`. */
static void use_distance(decoder *d, uint32_t distance, unsigned rank)
{
    for (; rank > 0; rank--)
        d->distances[rank] = d->distances[rank - 1];
    d->distances[0] = distance;
}

/* Returns a match's length, and leaves its distance first among the latest. */
static unsigned read_match(decoder *d, size_t phase)
{
    const unsigned state = d->state;
    const bool after_literal = state < FIRST_MATCH_STATE;
    if (!read_bit(d, &d->is_repeat[state])) {
        const unsigned length = read_length(d, &d->new_lengths, phase);
        use_distance(d, read_distance(d, length), 3);
        d->state = after_literal ? 7 : 10;
        return length;
    }
    unsigned rank = 0;
    while (rank < 3 && read_bit(d, &d->is_older[rank][state]))
        rank++;
    if (rank == 0 && !read_bit(d, &d->is_several[state][phase])) {
        d->state = after_literal ? 9 : 11;
        return 1;
    }
    use_distance(d, d->distances[rank], rank);
    d->state = after_literal ? 8 : 11;
    return read_length(d, &d->repeat_lengths, phase);
}

bool wr_lzma_unpack(const unsigned char *packed, size_t packed_size, unsigned char *out,
                    size_t out_size)
{
    if (packed_size < HEADER_SIZE || packed[0] != PROPERTIES)
        return false;
    decoder d = {.next = packed + HEADER_SIZE, .end = packed + packed_size, .range = UINT32_MAX};
    for (int i = 0; i < 5; i++)
        take_byte(&d);
    for (size_t position = 0; position < out_size && !d.cut_short;) {
        if (!read_bit(&d, &d.is_match[d.state][position % PHASES])) {
            out[position] = read_literal(&d, out, position);
            position++;
            continue;
        }
        const size_t length = read_match(&d, position % PHASES);
        const size_t end = position + WR_MIN(length, out_size - position);
        /* The stream's end is marked by a distance that is too far as well. */
        if (d.distances[0] >= position)
            return false;
        for (const size_t back = (size_t)d.distances[0] + 1; position < end; position++)
            out[position] = out[position - back];
    }
    return !d.cut_short;
}
