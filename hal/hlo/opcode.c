#include "hal/hlo/opcode.h"

#include "hal/base/arithmetic.h"

#include <string.h>

static const char *const texts[] = {
#define WR_HLO_TEXT(name, text) [WR_HLO_##name] = (text),
    WR_HLO_OPCODES(WR_HLO_TEXT)
#undef WR_HLO_TEXT
};

wr_hlo_opcode wr_hlo_opcode_from_text(const char *text, size_t length)
{
    size_t low = WR_HLO_UNKNOWN + 1;
    size_t high = WR_COUNT(texts);
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const int initials = length > 0 ? texts[middle][0] - (unsigned char)text[0] : 0;
        const int order = initials != 0 ? initials : strncmp(texts[middle], text, length);
        if (order == 0 && texts[middle][length] == '\0')
            return (wr_hlo_opcode)middle;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return WR_HLO_UNKNOWN;
}

const char *wr_hlo_opcode_text(wr_hlo_opcode opcode)
{
    return texts[opcode];
}
