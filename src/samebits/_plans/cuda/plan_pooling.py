"""The launches of max pooling's gradient; see _kernels/cuda/pooling.cu."""

import math

from samebits._core.layout import ceil_div, contiguous_strides
from samebits._core.schema import Struct, constant
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, Planner
from samebits._plans.cuda.window_walks import CODE_BITS, MOST_OFFSET, digit, reach_of, walk
from samebits._plans.work.convolution import Run
from samebits._plans.work.pooling import MaxPoolGradient

STRAYS = constant("cuda/pooling.cu", "kStrays")
MOST_COVERING = 1024  # windows of one element, which one thread visits


class PoolingPlanner(Planner):
    def unpool(self, work: MaxPoolGradient) -> Job | None:
        plane, windows, axes = [], [], []
        shift, padded, step, covering = 0, 0, 1, 1
        for image, offsets, places, stride, padding, *_ in reversed(work.slides):
            width = (image.extent + 2 * padding).bit_length()
            plane.append(image._replace(bias=step, code=1 << shift))
            windows.append(places._replace(code=stride << shift))
            axes.append(
                {
                    "stride": digit(places._replace(extent=stride)),
                    "size": offsets.extent,
                    "places": places.extent,
                    "code_shift": shift,
                    "code_mask": (1 << width) - 1,
                }
            )
            padded, shift, step = padded + (padding << shift), shift + width, step * image.extent
            covering *= min(ceil_div(offsets.extent, stride), places.extent)
        count = math.prod(run.extent for run in (*work.planes, *windows))
        reach = max(reach_of([*work.planes, *plane, *windows]), count)
        if shift > CODE_BITS or reach >= MOST_OFFSET or covering > MOST_COVERING:
            return None
        start, flat = Run(1, code=padded), {"size": 1, "places": 1}
        numbers = contiguous_strides([run.extent for run in work.planes], 1)
        planes = [run._replace(out=n) for run, n in zip(work.planes, numbers, strict=True)]
        stored = zip(
            [*plane, *work.planes], [*(run._replace(out=0) for run in plane), *planes], strict=True
        )
        parameters = Struct("cuda/pooling.cu", "MaxPool")(
            elements=walk((run for _, run in sorted(stored, key=lambda pair: pair[0].out)), start),
            windows=walk(sorted([*windows, *planes], key=lambda run: run.kernel)),
            plane=walk(plane, start),
            axes=[*axes, flat, flat][2::-1],
            sums_exactly=self._forced,
        )
        counts = [parameters.fields[name]["count"] for name in ("windows", "elements")]
        module = Module("pooling", work.dtype.name)
        launches = [
            Launch(
                self.modules.function(module, name), ceil_div(n, BLOCK), BLOCK, parameters.pack()
            )
            for name, n in zip(("check_indices", "gather_shares"), counts, strict=True)
        ]
        flags = STRAYS * math.prod(run.extent for run in planes)
        return self._job(work, launches, flags, flags)
