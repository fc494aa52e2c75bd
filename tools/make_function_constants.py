"""Write the constants and polynomials of the elementary functions, with their error bounds."""

import argparse
import math
import textwrap
from pathlib import Path

import gmpy2
from function_constants import definitions
from generated import write_or_check

FOLDER = Path(__file__).resolve().parents[1] / "src/samebits/_kernels/arith/functions"
FRAME = """\
// Written by tools/make_function_constants.py. Each polynomial starts with its error bound.
#pragma once

#include "arith/functions/polynomial.h"
#include "arith/functions/wide.h"

// clang-format off
namespace sb {{

{}

}}  // namespace sb
"""


def number(value):
    mantissa, exponent = float(value).hex().split("p")
    return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}"


def braced(items, indent=4):
    margins = {"initial_indent": " " * indent + "{", "subsequent_indent": " " * (indent + 1)}
    return textwrap.fill(", ".join(items), 97, break_on_hyphens=False, **margins) + "}"


def doubles(values, indent=4):
    return braced(map(number, values), indent)


def definition(kind, name, meaning, error, fields):
    body = ",\n".join([f"    {number(error)}", *fields])
    return f"// {meaning}, to 2^{math.log2(error):.1f}\nconstexpr {kind} {name} = {{\n{body}}};"


def polynomial(name, meaning, p):
    if not p.low:
        kind = f"RoughPolynomial<{len(p.high)}>"
        return definition(kind, name, meaning, p.error, [doubles(p.high)])
    kind = f"FinePolynomial<{len(p.high)}, {len(p.low)}>"
    return definition(kind, name, meaning, p.error, [doubles(p.high), doubles(p.low)])


def piecewise(name, meaning, limit, pieces):
    def rows(lists):
        return "    {\n" + ",\n".join(doubles(row, 6) for row in zip(*lists, strict=True)) + "}"

    kind = f"PiecewisePolynomial<{len(pieces[0].high)}, {len(pieces[0].low)}, {len(pieces)}>"
    fields = [f"    {limit}", rows(p.high for p in pieces), rows(p.low for p in pieces)]
    return definition(kind, name, meaning, max(p.error for p in pieces), fields)


def erfc_table():
    nodes = [doubles(node, 0) for node in definitions.erfc_nodes()]
    lines = (", ".join(nodes[k : k + 2]) for k in range(0, len(nodes), 2))
    body = "".join(f"  {line},\n" for line in lines)
    return (
        f"// erfc at each multiple of kErfcSpacing\nconstexpr Tangent kErfcNodes[] = {{\n{body}}};"
    )


def words(integer, count, indent=4):
    return braced(
        (f"{integer >> 64 * k & (2**64 - 1):#018x}" for k in reversed(range(count))), indent
    )


def wide(name, value):
    exponent, fraction = gmpy2.frexp(value)
    mantissa = int(gmpy2.rint(gmpy2.mul_2exp(fraction, 256)))
    return (
        f"SB_INLINE Wide {name}() {{\n  return {{\n{words(mantissa, 4, 6)},\n"
        f"      {exponent}, false}};\n}}"
    )


def constants():
    pi, ln2, ln10 = gmpy2.const_pi(), gmpy2.const_log2(), gmpy2.log(10)
    pairs = {"kLn2": ln2, "kLog2E": 1 / ln2, "kLn10": ln10, "kLog10Of2": ln2 / ln10}
    pairs |= {"kPi": pi, "kAtanOfHalf": gmpy2.atan(0.5)}
    yield "\n".join(
        f"constexpr Pair<double> {name} = {doubles(definitions.parts(value, 2), 0)};"
        for name, value in pairs.items()
    )
    scalars = {
        "kPiThirdPart": definitions.parts(pi, 3)[2],
        "kInversePi": 1 / pi,
        "kLog10E": 1 / ln10,
        "kRootOfTwo": gmpy2.sqrt(2),
        "kCubeRootOfTwo": gmpy2.cbrt(2),
        "kRoughErfLimit": definitions.ROUGH_ERF_LIMIT,
        "kRoughErfcLimit": definitions.ROUGH_ERFC_LIMIT,
        "kErfcSpacing": definitions.ERFC_SPACING,
    }
    yield "\n".join(f"constexpr double {name} = {number(x)};" for name, x in scalars.items())
    yield from (polynomial(*entry) for entry in definitions.polynomials())
    yield wide("wide_ln2", ln2)
    yield wide("wide_log10_e", 1 / ln10)
    yield wide("wide_pi", pi)
    yield wide("wide_inverse_root_pi", gmpy2.rec_sqrt(pi))

    closest = math.log2(definitions.closest_approach())
    assert closest > -80, "reduce_exactly needs more bits"
    yield (
        f"// 1 / pi, after some zeros. From x = 1 up, 2 x / pi is over 2^{math.floor(closest) + 1} "
        "from an integer.\n"
        f"constexpr int kInversePiPadding = {definitions.INVERSE_PI_PADDING};\n"
        "constexpr u64 kInversePiWords[] =\n"
        f"{words(definitions.inverse_pi_bits(), definitions.INVERSE_PI_WORDS)};"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="verify the files; write nothing")
    check = parser.parse_args().check
    gmpy2.get_context().precision = 400
    pieces = (piecewise(*entry) for entry in definitions.piecewise_polynomials())
    files = {"constants.h": constants(), "erf_pieces.h": pieces, "erfc_nodes.h": [erfc_table()]}
    for name, entries in files.items():
        write_or_check(FOLDER / name, FRAME.format("\n\n".join(entries)), check)


if __name__ == "__main__":
    main()
