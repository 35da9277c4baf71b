"""Real kubelets with containerd on both lab nodes, for a control plane on the host's loopback."""

import gzip
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from rdmalab.archive import Archive, find_mirror
from rdmalab.host import architecture

from . import debian, kubernetes
from .kubernetes import SERVICE_IP, eventually
from .lab import ROOT, succeed

ADDRESSES = {"n1": "192.168.76.1", "n2": "192.168.76.2"}
DNS = ADDRESSES["n1"]
RESOURCE = "rdma/lab"
_BASE = ("python3", "dash", "coreutils", "libc-bin", "ibverbs-providers", "librdmacm1")
_DNSMASQ = ("dnsmasq-base", "libnetfilter-conntrack3", "libnfnetlink0")
_CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [DNS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "runtimeRequestTimeout": "10m",
}
_NETWORK = {"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]}
_INSTALL = """
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update; apt-get -qq install --no-install-recommends runc containerd containernetworking-plugins
gunzip /usr/local/bin/kubelet.gz; chmod +x /usr/local/bin/kubelet
echo 'GatewayPorts clientspecified' >/etc/ssh/sshd_config.d/gateway.conf; systemctl reload ssh
mkdir -p /etc/containerd /etc/cni/net.d; cat >/etc/containerd/config.toml
systemctl enable containerd; systemctl restart containerd
"""
_BUILD = """
cd /root; podman import -q base.tar.gz base:1
mkdir -p pause/bin; cp /bin/busybox pause/bin
tar -cC pause . | podman import -q --change 'ENTRYPOINT ["/bin/busybox", "sleep", "99999"]' - pause:1
podman build -q --network none -f verify/kubernetes/Containerfile --build-arg BASE=base:1 -t rdmakit:0.1.0 verify
podman save -qm -o images.tar pause:1 rdmakit:0.1.0
"""


def _base_image(folder):
    for package in Archive(folder / "apt", find_mirror(None), "bookworm", architecture()).download(_BASE):
        succeed("dpkg-deb", "-x", package, folder / "root")
    succeed("/usr/bin/python3", "-m", "compileall", "-q", folder / "root/usr/lib/python3.11")
    succeed(
        "tar", "-czf", folder / "base.tar.gz", "-C", folder / "root", "--exclude=./usr/share", "--exclude=gconv", "."
    )
    return folder / "base.tar.gz"


def _copy(lab, *paths):
    succeed("scp", "-q", "-F", lab.home / "ssh_config", *paths)


def install(lab):
    """Give both nodes containerd and a kubelet that does not run yet. n1 must have podman."""
    packed = lab.home / "kubelet.gz"
    packed.write_bytes(gzip.compress((kubernetes.programs() / "kubelet").read_bytes(), 1))

    def on(node):
        _copy(lab, packed, f"{node}:/usr/local/bin")
        lab.sh(node, _INSTALL, stdin=_CONTAINERD)
        lab.sh(node, "cat >/etc/cni/net.d/00-none.conflist", stdin=json.dumps(_NETWORK))
        lab.sh(node, "cat >/root/kubelet.json", stdin=json.dumps(_KUBELET))

    with ThreadPoolExecutor() as pool:
        list(pool.map(on, ADDRESSES))
    _copy(lab, _base_image(lab.home / "image-base"), "n1:/root")


def build_image(lab):
    """Build the Containerfile with podman on n1, and hand the image to both nodes' containerd."""
    lab.send_folder("n1", ROOT / "verify", "/root/verify")
    lab.sh("n1", _BUILD)
    _copy(lab, "n1:/root/images.tar", lab.home)
    _copy(lab, lab.home / "images.tar", "n2:/root")
    for done in lab.together(dict.fromkeys(ADDRESSES, "ctr -n k8s.io images import /root/images.tar")).values():
        assert done.returncode == 0, done.stderr


@contextmanager
def joined(lab, plane):
    """Run the kubelets. A tunnel through SSH stands in for kube-proxy, and takes pods to the API server."""
    with ExitStack() as running:
        for node, address in ADDRESSES.items():
            lab.sh(node, f"ip address add {SERVICE_IP}/32 dev lo")
            forward = ("-o", "ControlPath=none", "-N", "-R", f"{SERVICE_IP}:443:127.0.0.1:{plane.port}")
            tunnel = running.enter_context(subprocess.Popen(["ssh", "-F", lab.home / "ssh_config", *forward, node]))
            running.callback(tunnel.kill)
            lab.sh(node, "cat >/root/kubeconfig", stdin=plane.kubeconfig_for(f"https://{SERVICE_IP}"))
            flags = f"--config=/root/kubelet.json --kubeconfig=/root/kubeconfig --node-ip={address}"
            lab.sh(node, f"systemd-run --unit kubelet /usr/local/bin/kubelet {flags}")

        def ready():
            nodes = [node["metadata"]["name"] for node in plane.call("GET", "/api/v1/nodes")["items"]]
            return [plane.conditions(node)["Ready"]["status"] for node in nodes] == ["True", "True"]

        eventually(ready, 600)
        yield plane


def offer_devices(lab, plane):
    """Stand in for a shared device plugin: a resource on each node, and a device cgroup that admits RDMA's nodes."""
    spec = json.loads(lab.sh("n1", "ctr oci spec"))
    del spec["process"]["rlimits"]
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["destination"] != "/run"]
    for path in ("/dev/infiniband/uverbs0", "/dev/infiniband/rdma_cm"):
        major, minor = map(int, lab.sh("n1", f"stat -c '%Hr %Lr' {path}").split())
        node = {"type": "c", "major": major, "minor": minor}
        spec["linux"].setdefault("devices", []).append({**node, "path": path, "fileMode": 0o666})
        spec["linux"]["resources"]["devices"].append({**node, "allow": True, "access": "rw"})
    for node in ADDRESSES:
        use = (
            "echo 'base_runtime_spec = \"/root/spec.json\"' >>/etc/containerd/config.toml; systemctl restart containerd"
        )
        lab.sh(node, f"cat >/root/spec.json; {use}", stdin=json.dumps(spec))
        plane.call("PATCH", f"/api/v1/nodes/{node}/status", {"status": {"capacity": {RESOURCE: "10"}}})


def serve_names(lab, plane, service, namespace="rdmakit"):
    """Stand in for the cluster's DNS: answer with the endpoints that Kubernetes has given a headless service."""

    def records():
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        ends = [end for part in plane.call("GET", path)["items"] for end in part["endpoints"] or ()]
        domain = f"{service}.{namespace}.svc.cluster.local"
        options = [f"--host-record={end['hostname']}.{domain},{end['addresses'][0]}" for end in ends]
        return " ".join(options) if len(options) == len(ADDRESSES) else None

    lab.send_folder("n1", debian.unpack(lab.home / "dns", "bookworm", *_DNSMASQ), "/opt/dns")
    start = "LD_LIBRARY_PATH=$(echo /opt/dns/usr/lib/*-linux-gnu) /opt/dns/usr/sbin/dnsmasq"
    lab.sh("n1", f"{start} --no-resolv --local=/#/ --bind-interfaces -a {DNS} {eventually(records, 600)}")
