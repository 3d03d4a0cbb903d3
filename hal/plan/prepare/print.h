/* The words of an explanation. Their only control characters are the newlines between lines. */
#ifndef WEIR_PLAN_PREPARE_PRINT_H
#define WEIR_PLAN_PREPARE_PRINT_H

#include "hal/base/text.h"
#include "hal/plan/steps/step.h"

/* Some lines about one step, without those within it. */
void wr_step_print(wr_text *text, const weir_executable *executable, const wr_step *step);

/* Some lines about a whole run: its counts, scratch and streams, and what was dropped. */
void wr_executable_print(wr_text *text, const weir_executable *executable);

#endif
