"""Compares weir with JAX on the CPU, bit for bit, on modules before and after optimisation.

By default it runs a few programs, more with WEIR_TEST_EFFORT. Of the cases that it writes for
cases.test, `--kept --short --output jax.cases` makes those that are committed.

`--match ''` runs the whole catalogue, and `--seeds 0 500` random programs. With JAX's CUDA plugin,
`--gpu h100_sxm.txtpb` optimises for the card that one of XLA's target configs describes, and needs
no GPU. XLA has faults of its own, so check a difference against jax.disable_jit() too: it may merge
two windows and lose a clamp, or count a loop as if its counter could not wrap.
"""

import argparse
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import warnings

os.environ["JAX_PLATFORMS"] = "cpu"
try:
    import jax
    import numpy as np
    from jax.experimental import topologies
except ImportError:
    print("1..0 # SKIP JAX is not installed")
    sys.exit(0)

import random_programs
from programs import PROGRAMS

HEADING = "Written by against_jax.py with JAX {}, run on the CPU. The format is in cases.c.\n"


def shorten(module):
    """Drops what says nothing about the data, and numbers the instructions."""
    module = re.sub(r"(?s)\nFileNames\n.*?\nStackFrames\n.*?\n\n", "\n", module)
    module = re.sub(r", (metadata=\{[^}]*\}|backend_config=.*)|/\*index=\d+\*/|%", "", module)
    module = re.sub(r', (sharding=\{replicated\}|frontend_attributes=\{xla.sdy.*?"\})', "", module)
    module = re.sub(r"(?m)^(\S.*?) \(.*\) -> .* \{$", r"\1 {", module)
    for rank in range(1, 7):  # Row-major is the default.
        module = module.replace("]{" + ",".join(map(str, range(rank)[::-1])) + "}", "]")
    if "]{" not in module.partition("\n")[0]:
        module = re.sub(r", entry_computation_layout=.*", "", module)
    defined = re.findall(r"(\S+[._]\S+) = ", module) + re.findall(r"(?m)^(\S+) \{$", module)
    names = {name: f"v{i}" for i, name in enumerate(dict.fromkeys(defined))}
    module = re.sub(r"[\w.-]+", lambda m: names.get(m[0], m[0]), module)
    return re.sub(r"\n\s+", "\n", module)


def optimised_text(compiled):
    """As compiled.as_text(), but with the large constants."""
    module = compiled.runtime_executable().hlo_modules()[0]
    options = sys.modules[type(module).__module__].HloPrintOptions()
    options.print_large_constants = True
    return module.to_string(options)


def gpu_text(function, arguments, donated, target):
    """Compiles for the GPU that an XLA target config describes. It needs JAX's CUDA plugin only."""
    topology = topologies.get_topology_desc("", "cuda", target_config=target, topology="1x1x1")
    place = jax.sharding.SingleDeviceSharding(topology.devices[0])
    shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=place) for a in arguments]
    jitted = jax.jit(function, donate_argnums=donated, keep_unused=True, out_shardings=place)
    return optimised_text(jitted.lower(*shapes).compile())


def case_text(name, function, arguments, donated, options):
    lowered = jax.jit(function, donate_argnums=donated, keep_unused=True).lower(*arguments)
    compiled = lowered.compile()
    results = jax.tree.leaves(compiled(*[jax.numpy.array(a) for a in arguments]))
    modules = [lowered.as_text(dialect="hlo")]
    if not name.startswith("bound_"):  # The test binder knows too little for the CPU's fusions.
        modules.append(optimised_text(compiled))
        if options.gpu:
            modules = [gpu_text(function, arguments, donated, options.gpu.read_text())]
    lines = [f"\ncase {name}"]
    lines += [f"in {np.asarray(a).tobytes().hex()}".strip() for a in arguments]
    lines += [f"out {np.asarray(r).tobytes().hex()}".strip() for r in results]
    return "\n".join(lines + [(shorten(m) if options.short else m).strip() for m in modules]) + "\n"


def chosen_programs(options):
    effort = int(os.environ.get("WEIR_TEST_EFFORT", "100"))
    names = [n for n in PROGRAMS if re.search(options.match or "", n)]
    if options.kept:
        names = [n for n in names if PROGRAMS[n][3]]
    elif options.match is None:
        names = [] if options.seeds else names[:: max(1, 2000 // max(effort, 1))]
    for name in names:
        yield name, *PROGRAMS[name][:3]
    is_default = options.match is None and not options.kept
    for seed in range(*options.seeds or [effort // 50 if is_default else 0]):
        yield random_programs.make(seed)


def write_cases(file, options):
    file.write(HEADING.format(jax.__version__))
    for program in chosen_programs(options):
        wide = any(np.asarray(a).real.itemsize == 8 for a in program[2])
        with jax.enable_x64(wide):
            file.write(case_text(*program, options))
        file.flush()
        jax.clear_caches()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", help="all programs of programs.py whose names match this")
    parser.add_argument("--kept", action="store_true", help="those that are marked to keep")
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FIRST", "END"))
    parser.add_argument("--output", help="write the cases here, and do not run them")
    parser.add_argument("--gpu", type=pathlib.Path, help="optimise for this XLA target config")
    parser.add_argument("--short", action="store_true", help="make the modules compact")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # Such as that a donated array could not be used.
    if options.output:
        with open(options.output, "w") as file:
            write_cases(file, options)
        return 0
    with tempfile.NamedTemporaryFile("w") as file:
        write_cases(file, options)
        runner = os.path.join(os.environ["WEIR_BUILD_DIR"], "tests/lower/cases.test")
        return subprocess.call([runner, file.name])


if __name__ == "__main__":
    sys.exit(main())
