/* Reads a module: its header, its location tables, and its computations in turn. */
#include "hal/base/arithmetic.h"
#include "hal/base/text.h"
#include "hal/hlo/read/reader.h"

enum {
    MAX_FILE_NAME = 400 /* A longer one would push the cause out of a message. */
};

void *wr_read_pop(wr_reader *reader, const void *items, size_t *count, size_t base, size_t size)
{
    const size_t popped = *count - base;
    *count = base;
    return wr_arena_duplicate(reader->arena, popped > 0 ? (const char *)items + base * size : NULL,
                              popped, size);
}

static uint32_t count_newlines(const char *at, const char *end)
{
    uint32_t count = 0;
    for (; (at = memchr(at, '\n', (size_t)(end - at))) != NULL; at++)
        count++;
    return count;
}

uint32_t wr_read_line(wr_reader *reader)
{
    const char *const at = reader->in.at;
    if (at >= reader->counted)
        reader->line += count_newlines(reader->counted, at);
    else
        reader->line -= count_newlines(at, reader->counted);
    reader->counted = at;
    return reader->line;
}

static weir_status read_header(wr_reader *r)
{
    wr_word name;
    wr_word value;
    WR_TRY(wr_scan_name(&r->in, "the module's name", &name));
    r->module->name = wr_arena_string(r->arena, name.text, name.length);
    if (!r->module->name)
        return WEIR_OUT_OF_MEMORY;
    wr_scan_accept(&r->in, ':');
    while (wr_scan_accept(&r->in, ',')) {
        WR_TRY(wr_read_attribute(r, &name, &value));
        const wr_scanner text = {value.text, value.text + value.length};
        if (wr_word_is(name, "entry_computation_layout"))
            r->entry_layout = text;
        else if (wr_word_is(name, "input_output_alias"))
            r->aliases = text;
    }
    return WEIR_OK;
}

/* Each table has a heading, and rows of a number and a string or a record. */
static weir_status skip_location_tables(wr_scanner *in)
{
    static const char *const headings[] = {"FileNames", "FunctionNames", "FileLocations",
                                           "StackFrames"};
    for (size_t i = 0; i < WR_COUNT(headings); i++) {
        if (!wr_scan_accept_word(in, headings[i]))
            continue;
        while (wr_is_digit(wr_scan_peek(in))) {
            wr_word value;
            wr_scan_word(in);
            WR_TRY(wr_scan_value(in, &value));
        }
    }
    return WEIR_OK;
}

static weir_status read_computations(wr_reader *r)
{
    do {
        if (wr_scan_accept_word(&r->in, "HloModule"))
            return wr_fail(WEIR_MALFORMED, "a second module begins here: give each its own file");
        WR_TRY(wr_read_computation(r));
        WR_TRY(skip_location_tables(&r->in));
    } while (wr_scan_peek(&r->in) != '\0');
    if (r->module->entry)
        return WEIR_OK;
    /* Without an ENTRY, XLA takes the last computation. But text with a layout and ROOTs was
     * printed by XLA, which would have marked the entry, so such text has been cut short. */
    r->in.ran_out = r->entry_layout.at && r->marks_roots;
    if (r->in.ran_out)
        return wr_fail(WEIR_MALFORMED, "the module has no ENTRY");
    r->module->entry = r->written.items[r->written.count - 1];
    return WEIR_OK;
}

static weir_status read_parts(wr_reader *r)
{
    if (wr_scan_accept_word(&r->in, "HloModule"))
        WR_TRY(read_header(r));
    WR_TRY(skip_location_tables(&r->in));
    return read_computations(r);
}

/* A cut in the middle of a word looks like any other fault, but no closing brace follows it. */
static weir_status mention_cut(wr_scanner rest, const char *start, weir_status status)
{
    rest.at -= rest.at > start;
    if (status != WEIR_MALFORMED ||
        (!rest.ran_out && memchr(rest.at, '}', (size_t)(rest.end - rest.at))))
        return status;
    return wr_fail(status, "%s; the text may be cut short", weir_error_message());
}

static weir_status read_text(wr_reader *r)
{
    const char *nul = memchr(r->in.at, '\0', (size_t)(r->in.end - r->in.at));
    if (nul) {
        r->in.at = nul;
        return wr_fail(WEIR_MALFORMED, "the text holds a NUL byte");
    }
    const char *const start = r->in.at;
    const weir_status status = read_parts(r);
    WR_TRY(mention_cut(r->in, start, status));
    WR_TRY(wr_read_link(r));
    return wr_read_entry(r);
}

static void free_reader(wr_reader *r)
{
    free(r->written.items);
    free(r->hidden.items);
    wr_map_free(&r->computation_names);
    wr_map_free(&r->shape_hashes);
    free(r->shapes.items);
    free(r->calls.items);
    free(r->open_parts.items);
    free(r->open_operands.items);
    free(r->open_attributes.items);
    free(r->open_calls.items);
}

static weir_status read_source(weir_hlo_module *module, wr_scanner text)
{
    wr_reader r = {
        .in = text, .module = module, .arena = &module->arena, .counted = text.at, .line = 1};
    const weir_status status = read_text(&r);
    free_reader(&r);
    if (status == WEIR_OK)
        return WEIR_OK;
    if (wr_source_check_format(text) != WEIR_OK)
        return wr_fail_in(WEIR_MALFORMED, "%s:1", module->file);
    if (r.in.at == text.end && text.end[-1] == '\n')
        r.in.at--;
    return wr_fail_in(status, "%s:%u", module->file,
                      r.error_line ? r.error_line : wr_read_line(&r));
}

static weir_status name_file(weir_hlo_module *module, const char *file_name)
{
    const size_t length = strlen(file_name);
    wr_text text = {0};
    if (length > MAX_FILE_NAME)
        wr_text_format(&text, "...");
    wr_text_printable(&text, file_name + length - WR_MIN(length, MAX_FILE_NAME));
    char *printable;
    size_t size;
    WR_TRY(wr_text_finish(&text, &printable, &size));
    module->file = wr_arena_string(&module->arena, printable, size);
    free(printable);
    return module->file ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status read_bytes(weir_hlo_module *module, const void *bytes, size_t size)
{
    wr_scanner text;
    char *converted = NULL;
    weir_status status = wr_source_open(bytes, size, &text, &converted);
    status = status == WEIR_OK ? read_source(module, text) : wr_fail_in(status, "%s", module->file);
    free(converted);
    return status;
}

weir_status weir_hlo_read(const void *text, size_t size, const char *file_name,
                          weir_hlo_module **out_module)
{
    if (size > 0)
        WR_REQUIRE(text);
    WR_REQUIRE(out_module);
    weir_hlo_module *module = wr_allocate(1, sizeof *module);
    if (!module)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&module->references, 1);
    module->name = "";
    weir_status status = name_file(module, file_name ? file_name : "<hlo>");
    if (status == WEIR_OK)
        status = read_bytes(module, text, size);
    if (status == WEIR_OK)
        *out_module = module;
    else
        weir_hlo_module_release(module);
    return status;
}
