"""A real Kubernetes control plane on loopback, from conda-forge's builds. No kubeconfig but its own is ever read."""

import base64
import fcntl
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

CHART = Path(__file__).parents[2] / "verify/kubernetes/chart"
SERVICE_RANGE, SERVICE_IP = "10.96.0.0/24", "10.96.0.1"
_PACKAGES = ("kubernetes-server=1.34", "kubernetes-node=1.34", "kubernetes-client=1.34", "kubernetes-helm", "etcd")
_START_SECONDS = 180


def programs():
    """Return the folder of etcd, kube-apiserver, kubelet, kubectl, helm and the rest. They are fetched once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rdmakit-tests"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / "kubernetes-1.34"
    with open(cache / "kubernetes.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            if not shutil.which("micromamba"):
                pytest.fail("These tests get Kubernetes from conda-forge with micromamba, which is not on the PATH.")
            shutil.rmtree(prefix, ignore_errors=True)
            _run(["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *_PACKAGES], seconds=1200)
            (prefix / "complete").touch()
    return prefix / "bin"


def _run(command, *, check=True, seconds=180, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=seconds, **options)
    assert not check or done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """Return what `condition` returns, once that is true."""
    until = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < until, f"not so after {seconds} s: {condition}"
        time.sleep(0.2)
    return found


class ControlPlane:
    """etcd and kube-apiserver with RBAC, while a `with` block lasts. Their logs are in `folder`.

    `names` are more host names or addresses for the server's certificate; it always has loopback and SERVICE_IP.
    `controllers` adds kube-controller-manager and kube-scheduler. `flags` go to kube-apiserver.
    """

    def __init__(self, folder, *, names=(), controllers=False, flags=()):
        self.folder, self.programs, self.port = Path(folder), programs(), free_port()
        self.server, self.token = f"https://127.0.0.1:{self.port}", secrets.token_hex(16)
        self.ca, self.kubeconfig = self.folder / "ca.crt", self.folder / "admin.kubeconfig"
        self._names, self._controllers, self._flags = ("127.0.0.1", SERVICE_IP, *names), controllers, flags
        self._running = ExitStack()

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self._running.close()
            raise
        return self

    def __exit__(self, *_):
        self._running.close()

    def _spawn(self, program, *flags):
        with open(self.folder / f"{program}.log", "w") as log:
            process = subprocess.Popen([self.programs / program, *flags], stdout=log, stderr=log, cwd=self.folder)
        self._running.callback(process.wait)
        self._running.callback(process.kill)
        return process

    def _make_keys(self):
        names = ",".join(f"IP:{name}" if name.replace(".", "").isdigit() else f"DNS:{name}" for name in self._names)
        new = "openssl req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        for line in (
            f"{new} -subj /CN=test-ca -keyout ca.key -out ca.crt",
            f"{new} -subj /CN=apiserver -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key "
            f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE",
            "openssl genrsa -out accounts.key 2048",
        ):
            _run(line.split(), cwd=self.folder)

    def _start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self._make_keys()
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig.write_text(self.kubeconfig_for(self.server))
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            *("--data-dir=etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        )
        server = self._spawn(
            "kube-apiserver",
            *(f"--etcd-servers={store}", "--bind-address=127.0.0.1", f"--secure-port={self.port}"),
            *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *("--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--token-auth-file=tokens.csv"),
            *("--authorization-mode=RBAC", "--allow-privileged", f"--service-cluster-ip-range={SERVICE_RANGE}"),
            *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
            "--service-account-issuer=rdmakit-tests",
            *self._flags,
        )
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)

        def is_up():
            assert server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-3000:]
            with suppress(OSError):
                return self.call("GET", "/readyz", parse=False) and self.call("GET", "/api/v1/namespaces/default")

        eventually(is_up, _START_SECONDS)
        if self._controllers:
            alone = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
            keys = ("--root-ca-file=ca.crt", "--service-account-private-key-file=accounts.key")
            self._spawn("kube-controller-manager", *alone, *keys, f"--flex-volume-plugin-dir={self.folder}/plugins")
            self._spawn("kube-scheduler", *alone)

    def kubeconfig_for(self, server):
        """Return an admin's kubeconfig that needs no other file, for a client that reaches the server at a URL."""
        authority = base64.b64encode(self.ca.read_bytes()).decode()
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority-data": authority}}],
                "users": [{"name": "admin", "user": {"token": self.token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
                "current-context": "test",
            }
        )

    @property
    def environment(self):
        """The whole environment for a client of this server."""
        path = f"{self.programs}:{os.environ['PATH']}"
        return {"PATH": path, "HOME": str(self.folder), "KUBECONFIG": str(self.kubeconfig)}

    def kubectl(self, *words, check=True, stdin=None):
        command = [self.programs / "kubectl", f"--kubeconfig={self.kubeconfig}", *words]
        return _run(command, check=check, input=stdin, env=self.environment)

    def helm(self, *words, check=True):
        command = [self.programs / "helm", f"--kubeconfig={self.kubeconfig}", *words]
        return _run(command, check=check, env=self.environment)

    def install(self, values, *, name="rdmakit", namespace="rdmakit", check=True):
        """Install or upgrade the chart."""
        (self.folder / "values.json").write_text(json.dumps(values))
        where = (f"--namespace={namespace}", "--create-namespace", f"--values={self.folder}/values.json")
        return self.helm("upgrade", "--install", name, CHART, *where, check=check)

    def call(self, method, path, body=None, *, parse=True):
        """Ask the server as the admin. This is much quicker than kubectl. A PATCH is a merge patch."""
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": form}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.server + path, data, headers, method=method)
        try:
            with self._opener.open(request, timeout=60) as answer:
                return json.load(answer) if parse else answer.read()
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {path}: {error.read().decode()}") from error

    def node(self, name):
        return self.call("GET", f"/api/v1/nodes/{name}")

    def taints(self, name):
        return [taint["key"] for taint in self.node(name)["spec"].get("taints", ())]

    def conditions(self, name):
        return {one["type"]: one for one in self.node(name)["status"].get("conditions", ())}
