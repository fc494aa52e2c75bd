"""Writing a file so that a failure, or a kill, leaves the earlier one whole."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FilePath = str | os.PathLike[str]

_MAX_LINKS = 40


def write_whole(path: FilePath, content: bytes) -> None:
    """Write a draft beside the file, and then rename it. A pipe or a device is simply written.

    A symbolic link stays one, and a file that is replaced keeps its permissions.
    """
    with _blaming(path):
        if is_stream(path):
            # Opening /dev/stdout afresh would empty a log that it is being appended to.
            number = descriptor_of(path)
            with open(path if number is None else os.dup(number), "wb") as stream:
                stream.write(content)
            return
        target = Path(os.path.realpath(path))
        with _draft_of(target) as draft:
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            try:
                draft.replace(target)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                # A file that is mounted by itself, as into a container, can only be rewritten.
                spare = draft.rename(draft.with_suffix(".whole"))
                shutil.copyfile(spare, target)
                spare.unlink()


def try_writing(path: FilePath) -> None:
    """Raise the OSError that `write_whole` would start with, and change nothing."""
    with _blaming(path):
        if (number := descriptor_of(path)) is not None:
            os.write(number, b"")
        elif is_stream(path):  # opening a pipe would wait for its reader, and then end its input
            _check_permission(path)
        else:
            with _draft_of(Path(os.path.realpath(path))):
                pass


def is_stream(path: FilePath) -> bool:
    """Whether the path stands for an open descriptor, a pipe or a device."""
    if descriptor_of(path) is not None:
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def descriptor_of(path: FilePath) -> int | None:
    """N, for /dev/fd/N and any link that leads through it, such as /dev/stdout."""
    link = Path(path)
    for _ in range(_MAX_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return None


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """An empty file beside the target, with its permissions. None is left afterwards."""
    try:
        earlier = target.stat()
    except FileNotFoundError:
        earlier = None
    if earlier:
        if stat.S_ISDIR(earlier.st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        _check_permission(target)  # a rename would not ask
    draft = target.with_name(f".samebits-{secrets.token_hex(8)}.partial")
    draft.touch(0o600 if earlier else 0o666, exist_ok=False)
    try:
        if earlier:
            _copy_permissions(earlier, draft)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(earlier: os.stat_result, draft: Path) -> None:
    """As far as they can be: only root gives files away, and some file systems have no modes."""
    for owner in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, *owner)
    with suppress(OSError):
        draft.chmod(stat.S_IMODE(earlier.st_mode))


def _check_permission(path: FilePath) -> None:
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


@contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    """Errors name the caller's path, not the draft's."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
