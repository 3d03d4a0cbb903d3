/* `weir explain`: what a program enqueues on a device. */
#include "tools/command.h"
#include "tools/program.h"

static weir_status explain(program *p, weir_explain_format format)
{
    char *text;
    TRY(program_load(p));
    TRY(program_prepare(p));
    TRY(weir_executable_explain(p->executable, format, &text));
    fputs(text, stdout);
    weir_free(text);
    return WEIR_OK;
}

weir_status explain_main(int argc, char **argv)
{
    program p = {0};
    bool dot = false;
    const argument arguments[] = {
        PROGRAM_ARGUMENT(&p.path),
        {"--dot", NULL, "print a graph for Graphviz", .flag = &dot},
        DEVICE_ARGUMENT(&p.device_name),
        BIND_ARGUMENT(&p.binder_path),
    };
    parse_arguments(argc, argv,
                    "Shows what a program enqueues, what was fused, and why the rest was not.",
                    arguments, COUNT(arguments));
    const weir_status status = explain(&p, dot ? WEIR_EXPLAIN_DOT : WEIR_EXPLAIN_TEXT);
    program_close(&p);
    return status;
}
