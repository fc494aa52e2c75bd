"""``python -m samebits`` is the ``samebits`` command."""

from samebits._apps.cli import main

if __name__ == "__main__":
    main()
