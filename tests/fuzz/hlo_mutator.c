/*
 * Changes HLO text word by word. Since shapes must agree, a number or a type is often changed
 * wherever it stands, and an instruction is added only beside one of its own shape.
 */
#include "hal/base/arithmetic.h"
#include "hal/base/text.h"
#include "tests/fuzz/target.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    LONGEST_WORD = 64
};

/* The words of a line may stand for each other. */
static const char *const families[] = {
    " pred s2 u2 s4 u4 s8 u8 s16 u16 s32 u32 s64 u64 f16 bf16 f32 f64 c64 c128 f8e4m3fn f4e2m1fn ",
    " add subtract multiply divide remainder power minimum maximum and or xor shift-left "
    "shift-right-logical shift-right-arithmetic ",
    " copy negate abs sign not popcnt count-leading-zeros convert bitcast bitcast-convert reshape "
    "opt-barrier real imag ",
    " broadcast transpose reverse concatenate ",
    " select clamp ",
    " EQ NE LT LE GT GE ",
    " true false ",
};

typedef struct word {
    const char *at;
    int length;
} word;

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

/* The first word from `at` on. At the end of the text it is empty. */
static word next_word(const char *at)
{
    int length = 0;
    while (*at != '\0' && !is_in_word(*at))
        at++;
    while (is_in_word(at[length]))
        length++;
    return (word){at, length};
}

static word word_around(const char *text, const char *at)
{
    while (at > text && is_in_word(at[-1]))
        at--;
    return next_word(at);
}

static bool is_number(word found)
{
    return isdigit((unsigned char)found.at[found.at[0] == '-']);
}

/* Writes another member of a word's family, and returns whether it has one. */
static bool find_relative(rng *random, word old, char out[LONGEST_WORD])
{
    snprintf(out, LONGEST_WORD, " %.*s ", old.length, old.at);
    for (size_t i = 0; i < WR_COUNT(families); i++) {
        const char *family = families[i];
        if (!strstr(family, out))
            continue;
        const word other = word_around(family, family + rng_below(random, strlen(family) - 1));
        snprintf(out, LONGEST_WORD, "%.*s", other.length, other.at);
        return true;
    }
    return false;
}

/* Writes the name of an instruction that is a few lines above `at`. */
static void find_operand(rng *random, const char *text, const char *at, char out[LONGEST_WORD])
{
    for (unsigned skipped = 2 + rng_below(random, 8); at > text && skipped > 0;)
        skipped -= strncmp(--at, " = ", 3) == 0;
    const word name = word_around(text, at);
    snprintf(out, LONGEST_WORD, "%.*s", name.length, name.at);
}

static void replace_words(rng *random, const char *text, const char *at, wr_text *out)
{
    char new[LONGEST_WORD];
    word old = word_around(text, at);
    const bool any = rng_chance(random, 20);
    while (!any && old.length > 0 && !is_number(old) && !find_relative(random, old, new))
        old = next_word(old.at + old.length);
    if (is_number(old))
        snprintf(new, sizeof new, "%" PRId64, mutate_number(random, strtoll(old.at, NULL, 10)));
    else if (any)
        find_operand(random, text, old.at, new);

    const bool everywhere = !any && rng_chance(random, 50);
    for (word next = next_word(text); next.length > 0; next = next_word(next.at + next.length)) {
        const bool same = next.length == old.length && !memcmp(next.at, old.at, (size_t)old.length);
        if (everywhere ? same : next.at == old.at) {
            wr_text_format(out, "%.*s%s", (int)(next.at - text), text, new);
            text = next.at + next.length;
        }
    }
    wr_text_format(out, "%s", text);
}

/* Renames the next instruction, and gives its old name to a new one that takes it. */
static void add_instruction(rng *random, const char *text, const char *at, wr_text *out)
{
    static const char *const opcodes[] = {"copy", "reverse", "negate", "not", "add", "multiply"};
    const char *equals = strstr(at, " = ");
    if (!equals)
        return;
    const word name = word_around(text, equals);
    const char *shape = equals + strlen(" = ");
    const char *end = strchrnul(shape, '\n');
    const unsigned fresh = rng_below(random, 1000);
    const size_t choice = *shape == '(' ? 0 : rng_below(random, WR_COUNT(opcodes));
    const int shape_length = (int)(*shape == '(' ? strcspn(shape, ")") + 1 : strcspn(shape, " "));
    wr_text_format(out, "%.*sn%u%.*s\n%.*s = %.*s %s(n%u", (int)(name.at - text), text, fresh,
                   (int)(end - equals), equals, name.length, name.at, shape_length, shape,
                   opcodes[choice], fresh);
    if (choice >= 4)
        wr_text_format(out, ", n%u", fresh);
    wr_text_format(out, ")%s%s", choice == 1 ? ", dimensions={0}" : "", end);
}

size_t mutate_hlo(rng *random, uint8_t *bytes, size_t size, size_t capacity)
{
    char *text = strndup((const char *)bytes, size);
    wr_text changed = {0};
    CHECK(text);
    const char *at = text + rng_below(random, strlen(text) + 1);
    (rng_chance(random, 85) ? replace_words : add_instruction)(random, text, at, &changed);
    const size_t new_size = changed.bytes.count <= capacity ? changed.bytes.count : 0;
    if (new_size > 0)
        memcpy(bytes, changed.bytes.items, new_size);
    wr_text_free(&changed);
    free(text);
    return new_size;
}
