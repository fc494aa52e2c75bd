"""Compile every CUDA module with NVRTC, which needs no GPU. Arguments: architectures, as in 90."""

import concurrent.futures
import itertools
import os
import sys

from samebits._backends.cuda.compiler import all_modules, compile_module

ARCHITECTURES = (75, 90, 120)


def main() -> None:
    architectures = [int(argument) for argument in sys.argv[1:]] or ARCHITECTURES
    modules, targets = zip(*itertools.product(all_modules(), architectures), strict=True)
    with concurrent.futures.ProcessPoolExecutor(os.cpu_count()) as pool:
        images = list(pool.map(compile_module, modules, targets))
    if not all(image.startswith(b"\x7fELF") for image in images):
        sys.exit("This NVRTC does not know one of the architectures.")
    print(f"Compiled {len(images)} modules for {', '.join(f'sm_{a}' for a in architectures)}.")


if __name__ == "__main__":
    main()
