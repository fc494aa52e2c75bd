import subprocess

from samebits import _native


def test_the_compiler_has_not_joined_a_sum_and_a_difference_of_products():
    """GCC 12's vectoriser can, although contraction is off. We write no such instruction."""
    listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", _native.__file__])
    assert b"fmadd" in listing
    assert b"fmaddsub" not in listing
    assert b"fmsubadd" not in listing
