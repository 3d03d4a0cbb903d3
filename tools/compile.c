/* `weir compile`: saves the plan of a module. */
#include "tools/clash.h"
#include "tools/command.h"
#include "tools/output.h"
#include "tools/program.h"

#include <string.h>
#include <weir/wire.h>

static weir_status compile(program *p, const char *path)
{
    void *bytes;
    size_t size;
    const file_use uses[] = {{"the module", p->path},
                             {"the binder", p->binder_path},
                             {"the plan", path, .is_written = true}};
    TRY(refuse_clashes(uses, COUNT(uses)));
    TRY(program_load(p));
    TRY(weir_plan_encode(p->plan, &bytes, &size));
    weir_status status = WEIR_OK;
    if (strcmp(path, "-") == 0) {
        fwrite(bytes, 1, size, stdout);
    } else {
        output_set set = {0};
        status = output_finish(&set, output_file(&set, path, &(output_piece){bytes, size}, 1));
    }
    weir_free(bytes);
    return status;
}

weir_status compile_main(int argc, char **argv)
{
    program p = {.is_for_saving = true};
    const char *path = NULL;
    const argument arguments[] = {
        MODULE_ARGUMENT(&p.path),
        {"-o", "PLAN.weir", "where the plan goes; - is standard output", .required = true,
         .value = &path},
        BIND_ARGUMENT(&p.binder_path),
    };
    parse_arguments(
        argc, argv,
        "Saves a module as a plan, which runs on any device and in every later release.\n"
        "After a failure, an old file is still whole.",
        arguments, COUNT(arguments));
    const weir_status status = compile(&p, path);
    program_close(&p);
    return status;
}
