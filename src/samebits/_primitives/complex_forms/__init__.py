"""What the primitives do with complex numbers. Importing a module here attaches its forms."""
