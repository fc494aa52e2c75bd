"""The two exceptions that samebits adds to the built-in ones."""


class UnsupportedOperation(NotImplementedError):
    """The request is valid, but samebits cannot give it the same bits everywhere."""

    __module__ = "samebits"


class DeviceError(RuntimeError):
    """A GPU, its driver or its compiler is missing, failed, or gave a wrong known answer."""

    __module__ = "samebits"
