#include "hal/debug/report.h"

#include "hal/base/map.h"

#include <inttypes.h>
#include <string.h>

uint64_t wr_race_hash(const wr_race *race)
{
    const wr_operation *earlier = race->earlier->operation;
    const wr_operation *later = race->later->operation;
    const char *const names[] = {race->buffer_name, earlier->name, earlier->stream_name,
                                 later->name, later->stream_name};
    uint64_t hash = wr_hash_word((uintptr_t)race->later->root,
                                 (uint64_t)(race->earlier->writes << 1 | race->later->writes));
    for (size_t i = 0; i < WR_COUNT(names); i++)
        hash = wr_hash_bytes(hash, names[i], strlen(names[i]));
    return hash;
}

static void quote(wr_text *text, const char *before, const char *name)
{
    wr_text_format(text, "%s\"", before);
    wr_text_printable(text, name);
    wr_text_format(text, "\"");
}

static void describe_bytes(const wr_race *race, wr_text *text)
{
    const wr_span a = wr_region_span(&race->earlier->region);
    const wr_span b = wr_region_span(&race->later->region);
    const bool all = race->earlier->exact && race->later->exact &&
                     race->earlier->region.rank == 0 && race->later->region.rank == 0;
    wr_text_format(text, ", %sbytes %" PRId64 " to %" PRId64, all ? "" : "some of ",
                   WR_MAX(a.first, b.first) - race->buffer_address,
                   WR_MIN(a.end, b.end) - race->buffer_address);
    if (!all && race->earlier->exact && race->later->exact)
        wr_text_format(text, ", such as %" PRId64, race->shared_address - race->buffer_address);
}

static void describe_access(wr_text *text, const char *before, const wr_access *access)
{
    quote(text, before, access->operation->name);
    wr_text_format(text, " %s them on ", access->writes ? "writes" : "reads");
    if (access->operation->position == WR_ON_HOST)
        wr_text_format(text, "the host");
    else
        quote(text, "", access->operation->stream_name);
}

void wr_race_describe(const wr_race *race, wr_text *text)
{
    quote(text, "race on ", race->buffer_name);
    describe_bytes(race, text);
    describe_access(text, ": ", race->earlier);
    describe_access(text, ", and with no wait between, ", race->later);
    if (race->later->operation->position == WR_ON_HOST)
        wr_text_format(text, ". To fix it, make the host");
    else
        quote(text, ". To fix it, make ", race->later->operation->stream_name);
    quote(text, " wait, before ", race->later->operation->name);
    quote(text, ", for an event recorded on ", race->earlier->operation->stream_name);
    quote(text, " after ", race->earlier->operation->name);
    wr_text_format(text, ".\n");
}
