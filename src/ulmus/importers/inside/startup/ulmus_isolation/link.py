"""Carries requests and replies between one of the evaluator's processes and its host, in both directions.

Each thread that asks has a channel of its own, with a thread at the other end to serve it. While it waits
for its reply it serves the requests that come back, so callbacks nest as they would in one process.
"""

from __future__ import annotations

import _thread
import contextlib
import json
import os
import socket
import struct
import sys
from typing import Any, NoReturn

from . import proxies
from .evaluation import Evaluation
from .objects import Objects
from .values import Exchange

_SIZE = struct.Struct("Q")
_encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode
NEW_CHANNEL, FORK = b"c", b"f"  # on the control socket, with descriptors


def sockets() -> tuple[list[socket.socket], list[socket.socket]]:
    """For each side, its ends of the control socket and of the first channel."""
    control, channel = socket.socketpair(type=socket.SOCK_SEQPACKET), socket.socketpair()
    return [control[0], channel[0]], [control[1], channel[1]]


def adopt(descriptors: list[int]) -> list[Any]:
    """Wrap descriptors as low-level sockets, which cost a fork fewer pages than `socket.socket`."""
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return [socket.SocketType(fileno=descriptor) for descriptor in descriptors]


class Link:
    is_host: bool

    def __init__(self, evaluation: Evaluation, control: socket.socket, channel: socket.socket) -> None:
        self.evaluation = evaluation
        self.objects = Objects(self)
        self._channels: dict[int, socket.socket] = {}
        self._control = control
        self.connect(control, channel)

    def connect(self, control: socket.socket, channel: socket.socket | None) -> None:
        """Use these sockets, with the channel as this thread's. A fork calls it to drop its parent's."""
        for old in (*self._channels.values(), *([self._control] if self._control is not control else [])):
            old.close()
        self._control, self._is_listening = control, False
        self._channels = {_thread.get_ident(): channel} if channel else {}
        self._process = os.getpid()

    def call(self, function: proxies.Proxy, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.request("call", function, *arguments, **keywords)

    def request(self, action: str, /, *arguments: Any, **keywords: Any) -> Any:
        exchange = Exchange(self.objects)
        packed = exchange.pack_all([self._context(), action, arguments, keywords or None])
        channel = self._channel()
        try:
            self._send(channel, ["request", packed], exchange)
            while (message := self._receive(channel))[0][0] == "request":
                self._answer(channel, *message)
        except BaseException:  # such as the evaluator's alarm: the reply must not be taken for the next one
            self._channels.pop(_thread.get_ident(), None)
            self._abandon(channel)
            raise
        (outcome, changes, result), exchange.incoming, released = message
        exchange.apply(changes)
        value = exchange.unpack(result)
        self.objects.release(released)
        if outcome == "raised":
            raise value
        return value

    def serve(self, channel: socket.socket) -> None:
        """Answer the requests on a channel, until the other side closes it."""
        self._channels[_thread.get_ident()] = channel
        with contextlib.suppress(OSError):
            while channel.recv(1, socket.MSG_PEEK):
                self._answer(channel, *self._receive(channel))
        self._channels.pop(_thread.get_ident(), None)
        channel.close()

    def listen(self) -> None:
        """Start accepting channels from the other side's further threads."""
        if not self._is_listening and not (self.is_host and self.evaluation.is_simple):
            self._is_listening = True
            _thread.start_new_thread(self._listen, (self._control,))

    def is_candidates_file(self, path: str) -> bool:
        raise NotImplementedError

    def _context(self) -> Any:
        """What the other side should know before it serves a request."""
        return None

    def _perform(self, context: Any, action: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        return proxies.perform(self, action, *arguments, **keywords)

    def _controlled(self, message: bytes, ends: list[socket.socket]) -> None:
        """Handle a message on the control socket. An empty one means that the other side has gone."""
        if message == NEW_CHANNEL and ends:
            _thread.start_new_thread(self.serve, (ends[0],))

    def _abandon(self, channel: socket.socket) -> None:
        channel.close()

    def _lost(self) -> NoReturn:
        raise NotImplementedError

    def _listen(self, control: socket.socket) -> None:
        message = NEW_CHANNEL
        while message:
            try:
                message, descriptors = socket.recv_fds(control, 64, 2)[:2]
            except OSError:
                message, descriptors = b"", []
            self._controlled(message, adopt(descriptors))

    def _channel(self) -> socket.socket:
        if (channel := self._channels.get(_thread.get_ident())) is None:
            channel, theirs = socket.socketpair()
            self._send_control(NEW_CHANNEL, [theirs])
            self._channels[_thread.get_ident()] = channel
        return channel

    def _send_control(self, message: bytes, ends: list[socket.socket]) -> None:
        with contextlib.suppress(OSError):  # that the other side has gone shows on the channel
            socket.send_fds(self._control, [message], [end.fileno() for end in ends])
        for end in ends:
            end.close()

    def _answer(self, channel: socket.socket, message: Any, blobs: list[bytes], released: Any) -> None:
        exchange, process = Exchange(self.objects), self._process
        exchange.incoming = blobs
        try:
            context, action, arguments, keywords = exchange.unpack(message[1])
        except Exception as error:
            exchange = Exchange(self.objects)
            self._send(channel, ["raised", [], exchange.pack(error)], exchange)
            return
        self.objects.release(released)
        result: Any
        try:
            outcome, result = "returned", self._perform(context, action, arguments, keywords or {})
        except BaseException as error:
            outcome, result = "raised", error
        if os.getpid() != process:  # a fork has returned from the call too
            os._exit(1)
        checkpoint = exchange.checkpoint()
        try:
            reply = [outcome, exchange.pack_changes(), exchange.pack(result)]
        except Exception as error:
            exchange.rewind(checkpoint)
            reply = ["raised", [], exchange.pack(TypeError(f"the result cannot be passed on: {error}"))]
        self._send(channel, reply, exchange)

    def _send(self, channel: socket.socket, message: list[Any], exchange: Exchange) -> None:
        for stream in (sys.__stdout__, sys.__stderr__):  # so that what the two print stays in order
            try:  # noqa: SIM105  (this is on the path of every call)
                stream.flush()  # type: ignore[union-attr]
            except (AttributeError, OSError, ValueError):
                pass
        released, self.objects.released = self.objects.released, []
        blobs, exchange.outgoing = exchange.outgoing, []
        text = _encode([message, [len(blob) for blob in blobs], released]).encode()
        try:
            for part in (_SIZE.pack(len(text)) + text, *blobs):
                channel.sendall(part)
        except ConnectionError:
            self._lost()

    def _receive(self, channel: socket.socket) -> tuple[Any, list[bytes], Any]:
        text = self._read(channel, _SIZE.unpack(self._read(channel, _SIZE.size))[0])
        message, sizes, released = _decode(text.decode())[0]
        return message, [self._read(channel, size) for size in sizes], released

    def _read(self, channel: socket.socket, size: int) -> bytes:
        data = b""
        while len(data) < size:
            try:
                more = channel.recv(size - len(data), socket.MSG_WAITALL)
            except ConnectionError:
                more = b""
            data += more or self._lost()
        return data
