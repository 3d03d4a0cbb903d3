libinternal_la_SOURCES += \
	hal/plan/index/analysis.c hal/plan/index/analysis.h \
	hal/plan/index/expression.c hal/plan/index/expression.h \
	hal/plan/index/node.c hal/plan/index/node.h \
	hal/plan/index/print.c hal/plan/index/print.h \
	hal/plan/index/program.c hal/plan/index/program.h \
	hal/plan/index/range.c hal/plan/index/range.h
