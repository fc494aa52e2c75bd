"""Compile the CUDA modules with NVRTC, which needs no GPU.

Arguments are architectures, as in 90, for which to compile every module. By default that is sm_90,
and each source file is compiled once more for one older and one newer GPU.
"""

import concurrent.futures
import itertools
import os
import sys

from samebits._backends.cuda.compiler import Module, all_modules, compile_module

MAIN, OTHERS = 90, (75, 120)


def main() -> None:
    pairs = list(itertools.product(all_modules(), [int(n) for n in sys.argv[1:]] or [MAIN]))
    if not sys.argv[1:]:
        one_each = {module.source: module for module in reversed(all_modules())}.values()
        pairs += [*itertools.product(one_each, OTHERS), (Module("fused", "float32"), 80)]
    modules, targets = zip(*pairs, strict=True)
    with concurrent.futures.ProcessPoolExecutor(os.cpu_count()) as pool:
        images = list(pool.map(compile_module, modules, targets))
    if not all(image.startswith(b"\x7fELF") for image in images):
        sys.exit("This NVRTC does not know one of the architectures.")
    print(
        f"Compiled {len(images)} modules for {', '.join(f'sm_{a}' for a in sorted(set(targets)))}."
    )


if __name__ == "__main__":
    main()
