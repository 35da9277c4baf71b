"""Calls to the Kubernetes API server, as a pod's service account."""

from __future__ import annotations

import http.client
import json
import os
import random
import re
import ssl
import time
from typing import Any

from ..base import files
from ..base.errors import InputError

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
JSON = "application/json"
_CALL_SECONDS = 15
_MOST_BYTES = 128 * files.MIB
_TOKEN_BYTES = 65536
_LONGEST_PAUSE_SECONDS = 4
_PASSING = (429, 500, 502, 503, 504)
_ADVICE = {
    401: "The service account's token is not valid, or has expired",
    403: "Give the service account the chart's ClusterRole; --enforce needs the chart's value gate.enforce",
    404: "Give the node's name in Kubernetes with --node",
}

Document = dict[str, Any]


class Conflict(InputError):
    """Somebody else has changed the object since it was read."""


class Api:
    """One API server. Nothing is sent to it unless its certificate comes from the service account's CA."""

    def __init__(self, host: str, port: int, service_account: str) -> None:
        self._host, self._port = host, port
        self._token = files.read_text(f"{service_account}/token", "service account's token", _TOKEN_BYTES).strip()
        if not re.fullmatch("[!-~]+", self._token):
            raise InputError(f"{service_account}/token holds no token")
        try:
            self._trust = ssl.create_default_context(cafile=f"{service_account}/ca.crt")
        except OSError as error:
            raise InputError(f"cannot load the cluster's CA from {service_account}/ca.crt: {error.strerror}") from error
        # Python 3.13 would refuse the certificates of older clusters, which every other client takes.
        self._trust.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def _once(self, method: str, path: str, body: bytes | None, form: str, deadline: float) -> tuple[int, bytes]:
        until = min(deadline, time.monotonic() + _CALL_SECONDS)

        def seconds_left() -> float:
            if (left := until - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            return left

        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "rdmakit"}
        headers.update({"Accept": JSON, "Content-Type": form} if body else {"Accept": form})
        connection = http.client.HTTPSConnection(self._host, self._port, timeout=seconds_left(), context=self._trust)
        try:
            connection.request(method, path, body, headers)
            channel, data = connection.sock, bytearray()
            channel.settimeout(seconds_left())
            with connection.getresponse() as answer:
                while not answer.isclosed():
                    channel.settimeout(seconds_left())
                    if not (part := answer.read1(files.MIB)):
                        break
                    data += part
                    if len(data) > _MOST_BYTES:
                        raise InputError(f"the API server sent more than the limit of {_MOST_BYTES >> 20} MiB")
                return answer.status, bytes(data)
        finally:
            connection.close()

    def call(self, method: str, path: str, deadline: float, body: Document | None = None, form: str = JSON) -> Document:
        """Return the answer. `form` is the type of the body or, without one, of the answer.

        A server that is busy or out of reach is tried again until the deadline, so a call must be safe to repeat.
        """
        server, pause = f"the API server at {self._host}, port {self._port},", 0.25
        while True:
            try:
                status, data = self._once(method, path, json.dumps(body).encode() if body else None, form, deadline)
            except ssl.SSLCertVerificationError as error:
                raise InputError(f"{server} is not trusted: {error.verify_message}") from error
            except (OSError, http.client.HTTPException) as error:
                problem = f"does not answer: {getattr(error, 'strerror', None) or error}"
            else:
                if status not in _PASSING:
                    return _understood(status, data, server)
                problem = f"is busy or failing (status {status})"
            if time.monotonic() + 2 * pause > deadline:
                raise InputError(f"{server} {problem}")
            time.sleep(random.uniform(pause / 2, pause))  # Many nodes may be asking.
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _understood(status: int, data: bytes, server: str) -> Document:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise InputError(f"{server} answered with status {status}, and with no JSON object")
    if 200 <= status < 300:
        return document
    words = ". ".join(filter(None, (f"{server} refused: {str(document.get('message'))[:400]}", _ADVICE.get(status))))
    raise Conflict(words) if status == 409 else InputError(words)


def of_this_pod(service_account: str) -> Api:
    """Return the server that the kubelet names in a pod's environment."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST", ""), os.environ.get("KUBERNETES_SERVICE_PORT", "")
    if not (re.fullmatch("[0-9A-Za-z.:-]+", host) and re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise InputError(
            "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT name no API server: run this in a pod, or set them"
        )
    return Api(host, int(port), service_account)
