"""Streams, events and graphs.

Work runs at once, unless its stream is held up by a kernel that waits or by another stream's event.
Then it runs only when someone waits for it. So work that is not ordered always runs in the wrong order.
"""

import time
from collections import deque


class CUDARuntimeError(RuntimeError):
    pass


_queues, _current, _faults = [deque()], [], []


def fault(name):
    _faults.append(name)


def check():
    if _faults:
        raise CUDARuntimeError(_faults[0])


def _drain(queue, until=lambda: False):
    while queue and not until():
        queue.popleft()()
    check()


def deviceSynchronize():
    for queue in _queues:
        _drain(queue)


def get_current_stream():
    return _current[-1] if _current else Stream.null


class Stream:
    def __init__(self, null=False, non_blocking=False):
        # A blocking stream is ordered with the default one.
        self._queue = deque() if non_blocking else _queues[0]
        self._is_null, self._captured = null, None
        _queues.extend([self._queue] * non_blocking)

    def __enter__(self):
        _current.append(self)
        return self

    def __exit__(self, *_):
        _current.pop()

    def _submit(self, work, waits=False):
        check()
        if self._captured is not None:
            self._captured.append(work)
        elif self._queue or waits:
            self._queue.append(work)
        else:
            work()

    def synchronize(self):
        if self.is_capturing():
            raise CUDARuntimeError("cudaErrorStreamCaptureUnsupported: not permitted when capturing")
        _drain(self._queue)

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        if not event.done:
            self._submit(event.synchronize, waits=True)

    def is_capturing(self):
        return self._captured is not None

    def begin_capture(self):
        if self._is_null:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self._captured = []

    def end_capture(self):
        graph, self._captured = Graph(self._captured), None
        return graph


Stream.null = Stream(null=True)


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        for work in self._work:
            (stream or get_current_stream())._submit(work)


class Event:
    _time = None

    @property
    def done(self):
        return self._time is not None

    def record(self, stream=None):
        self._stream = stream or get_current_stream()
        self._stream._submit(self._stamp)

    def _stamp(self):
        self._time = time.perf_counter()

    def synchronize(self):
        _drain(self._stream._queue, until=lambda: self.done)


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event._time - start_event._time)
