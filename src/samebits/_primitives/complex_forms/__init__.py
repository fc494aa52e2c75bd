"""What the primitives do with complex numbers. Importing a module here attaches its forms."""

from samebits._primitives.complex_forms import arithmetic as arithmetic
from samebits._primitives.complex_forms import matrix_products as matrix_products
from samebits._primitives.complex_forms import products as products
from samebits._primitives.complex_forms import sums as sums
