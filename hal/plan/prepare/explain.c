/* Lays the explanation of an executable out, as indented text or as a graph for Graphviz. */
#include "hal/plan/prepare/print.h"

#include <inttypes.h>

typedef struct explainer {
    const weir_executable *executable;
    wr_text out;
    wr_text lines; /* Waiting to be indented or quoted. */
} explainer;

/* Moves the waiting lines out, each but the first indented by `hanging` more. */
static void flush_indented(explainer *work, int indent, int hanging)
{
    wr_text_format(&work->out, "%*s", indent, "");
    for (size_t at = 0; at < work->lines.bytes.count; at++) {
        wr_text_append(&work->out, &work->lines.bytes.items[at], 1);
        if (work->lines.bytes.items[at] == '\n')
            wr_text_format(&work->out, "%*s", indent + hanging, "");
    }
    wr_text_format(&work->out, "\n");
    work->lines.bytes.count = 0;
}

static void print_body_name(wr_text *text, const wr_step *step, size_t body)
{
    if (step->kind == WR_STEP_BRANCH)
        wr_text_format(text, "branch %zu", body);
    else
        wr_text_format(text, body + 1 < step->body_count ? "condition" : "body");
}

static void write_text(explainer *work, const wr_sequence *sequence, int indent)
{
    for (const wr_step *step = sequence->first; step; step = step->next) {
        wr_step_print(&work->lines, work->executable, step);
        flush_indented(work, indent, 2);
        for (size_t i = 0; i < step->body_count; i++) {
            if (!step->bodies[i].first)
                continue;
            print_body_name(&work->lines, step, i);
            wr_text_format(&work->lines, ":");
            flush_indented(work, indent + 2, 0);
            write_text(work, &step->bodies[i], indent + 4);
        }
    }
    for (uint32_t stream = 1; stream < WR_MAX_RUN_STREAMS; stream++)
        if (sequence->joins >> stream & 1)
            wr_text_format(&work->out, "%*sat the end, stream 0 waits for stream %" PRIu32 "\n",
                           indent, "", stream);
}

/* Moves the waiting lines out as a label, in which nothing is an escape or an entity. */
static void flush_label(explainer *work)
{
    wr_text_format(&work->out, "label=\"");
    for (size_t at = 0; at < work->lines.bytes.count; at++) {
        const char next = work->lines.bytes.items[at];
        if (next == '\n')
            wr_text_format(&work->out, "\\l");
        else if (next == '&')
            wr_text_format(&work->out, "&amp;");
        else
            wr_text_format(&work->out, "%s%c", next == '"' || next == '\\' ? "\\" : "", next);
    }
    wr_text_format(&work->out, "\\l\"");
    work->lines.bytes.count = 0;
}

/* Solid edges follow a stream, and dashed ones are waits. Node 0 is the summary. */
static void write_edges(explainer *work, const wr_sequence *sequence)
{
    const uint64_t entry = sequence->parent ? sequence->parent->number : 0;
    const wr_step *latest[WR_MAX_RUN_STREAMS] = {NULL};
    for (const wr_step *step = sequence->first; step; step = step->next) {
        if (latest[step->stream] || step->stream == 0 || !sequence->spread)
            wr_text_format(&work->out, "n%" PRIu64 " -> n%" PRIu64 ";\n",
                           latest[step->stream] ? latest[step->stream]->number : entry,
                           step->number);
        latest[step->stream] = step;
        for (uint32_t i = 0; i < step->wait_count; i++) {
            const wr_wait *wait = &step->waits[i];
            wr_text_format(&work->out, "n%" PRIu64 " -> n%" PRIu64 " [style=dashed",
                           wait->step ? wait->step->number : entry, step->number);
            if (wait->distance > 0)
                wr_text_format(&work->out, ", constraint=false, label=\"%" PRIu32 " back\"",
                               wait->distance);
            wr_text_format(&work->out, "];\n");
        }
    }
}

static void write_graph(explainer *work, const wr_sequence *sequence)
{
    for (const wr_step *step = sequence->first; step; step = step->next) {
        wr_text_format(&work->out, "n%" PRIu64 " [fillcolor=%" PRIu32 ", ", step->number,
                       step->stream % 12 + 1);
        wr_step_print(&work->lines, work->executable, step);
        flush_label(work);
        wr_text_format(&work->out, "];\n");
        for (size_t i = 0; i < step->body_count; i++) {
            wr_text_format(&work->out, "subgraph cluster_%" PRIu64 "_%zu {\n", step->number, i);
            print_body_name(&work->lines, step, i);
            flush_label(work);
            wr_text_format(&work->out, ";\n");
            write_graph(work, &step->bodies[i]);
            wr_text_format(&work->out, "}\n");
        }
    }
}

static void write_dot(explainer *work)
{
    const wr_sequence *root = &work->executable->root;
    wr_text_format(&work->out, "digraph plan {\n"
                               "node [shape=box, style=filled, colorscheme=set312];\n"
                               "n0 [style=solid, ");
    flush_label(work);
    wr_text_format(&work->out, "];\n");
    write_graph(work, root);
    write_edges(work, root); /* Outside the clusters, which would take in each node they name. */
    for (const wr_step *step = root->first; step; step = wr_step_following(step))
        for (size_t i = 0; i < step->body_count; i++)
            write_edges(work, &step->bodies[i]);
    wr_text_format(&work->out, "}\n");
}

weir_status weir_executable_explain(const weir_executable *executable, weir_explain_format format,
                                    char **out_text)
{
    WR_REQUIRE(executable);
    WR_REQUIRE(out_text);
    if (format != WEIR_EXPLAIN_TEXT && format != WEIR_EXPLAIN_DOT)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not a format of explanations", (int)format);
    explainer work = {executable};
    wr_executable_print(&work.lines, executable);
    if (format == WEIR_EXPLAIN_DOT) {
        write_dot(&work);
    } else {
        flush_indented(&work, 0, 0);
        write_text(&work, &executable->root, 0);
    }
    work.out.failed |= work.lines.failed;
    wr_text_free(&work.lines);
    return wr_text_finish(&work.out, out_text, NULL);
}
