"""A substitute for `bruker.api.topspin`, with the calls known to work. The mock installs a copy of this file."""

import json
import socket
from typing import Any, Self


class ApiException(Exception):
    pass


class Topspin:
    def __init__(self, url: str) -> None:
        host, _, port = url.rpartition(":")
        self._address = host, int(port)

    def getVersion(self) -> str:
        return self.send_request("version")

    def getDataProvider(self) -> Self:
        return self

    def getDisplay(self) -> Self:
        return self

    def getNMRData(self, path: str) -> NMRData | None:
        return NMRData(self, path) if self.send_request("open", path) else None

    def show(self, *, dataset: NMRData, newWindow: bool) -> None:
        self.send_request("open", dataset.path)

    def executeCommand(self, command: str, *, wait: bool) -> None:
        self.send_request("launch", "", command, wait)

    def send_request(self, *request: object) -> Any:
        try:
            with socket.create_connection(self._address) as connection, connection.makefile("rb") as replies:
                connection.sendall(json.dumps(request).encode() + b"\n")
                reply = replies.readline()
        except OSError as error:
            raise ApiException(error.strerror) from None
        if not reply:
            raise ApiException("the connection was closed")
        return json.loads(reply)


class NMRData:
    def __init__(self, client: Topspin, path: str) -> None:
        self.client, self.path = client, path

    def getPar(self, name: str) -> str:
        return self.client.send_request("get", self.path, name)

    def launch(self, command: str, *, wait: bool) -> None:
        self.client.send_request("launch", self.path, command, wait)
