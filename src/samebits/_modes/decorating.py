"""Runs a function's body inside a block, even if the body runs after the call has returned."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

NewBlock = Callable[[], AbstractContextManager[object]]


def within(block: NewBlock, function: Callable[..., Any]) -> Callable[..., Any]:
    """The wrapper is of the function's own kind, since frameworks ask which kind it is."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        with block():
            result = function(*args, **kwargs)
        # Another decorator may have hidden the function's kind.
        if inspect.isgenerator(result):
            return _stepped(block, result)
        if inspect.iscoroutine(result):
            return _awaited(block, result)
        return _async_stepper(block, lambda: result)() if inspect.isasyncgen(result) else result

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _stepped(block, function(*args, **kwargs)))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(block, function(*args, **kwargs))

    wrapper: Callable[..., Any] = plain
    if inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isasyncgenfunction(function):
        wrapper = _async_stepper(block, function)
    return functools.wraps(function)(wrapper)


async def _awaited(block: NewBlock, work: Awaitable[Any]) -> Any:
    """The block stays open while it waits, as it may be waiting for work on a thread."""
    with block():
        return await work


def _stepped(block: NewBlock, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The block is closed at each `yield`, so the consumer's code stays outside it."""
    resume: Callable[[], Any] = functools.partial(steps.send, None)
    while True:
        try:
            with block():
                item = resume()
        except StopIteration as end:
            return end.value
        try:
            resume = functools.partial(steps.send, (yield item))
        except BaseException as error:
            resume = functools.partial(steps.throw, error)


def _async_stepper(
    block: NewBlock, start: Callable[..., AsyncGenerator[Any, Any]]
) -> Callable[..., AsyncGenerator[Any, Any]]:
    async def stepped(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        steps = start(*args, **kwargs)
        step = steps.asend(None)
        while True:
            try:
                item = await _awaited(block, step)
            except StopAsyncIteration:
                return
            try:
                step = steps.asend((yield item))
            except BaseException as error:
                step = steps.athrow(error)

    return stepped
