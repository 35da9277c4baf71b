"""The vendor path and Enterprise Linux's tasks, with real apt, dnf and DKMS, on repositories that the tests make."""

import re

import pytest
from support import repositories
from support.repositories import VENDOR_VERSION

pytestmark = pytest.mark.slow

PACKAGES = "dpkg-query -W -f '${db:Status-Abbrev} ${Package} ${Version}\\n'; find /etc/apt -type f | sort"
RPMS = "rpm -qa | grep -v gpg-pubkey | sort; cat /etc/dnf/dnf.conf; ls /etc/yum.repos.d"


@pytest.fixture(scope="module")
def key(lab_folder):
    made = repositories.Key(lab_folder / "key")
    yield made
    made.close()


@pytest.fixture(scope="module")
def debians(labs, tmp_path_factory):
    lab = labs(nodes=1)
    lab("restore", "bare")
    return repositories.unpack_debians(lab, tmp_path_factory.mktemp("debians"))


def working(labs):
    """One node with the distribution's stack, of which the site had installed a part itself."""

    def make(lab):
        lab("restore", "bare")
        lab.sh(
            "n1", f"apt-get -qq update; apt-get -qq install libibverbs1 ibverbs-providers; ({PACKAGES}) >/root/before"
        )
        lab.play("site", "--skip-tags", "verify").succeeded()

    return labs(nodes=1).state("working", make)


@pytest.fixture
def node(labs, debians):
    return working(labs)


@pytest.fixture
def tooled(labs, debians):
    tools = "apt-get -qq install --no-install-recommends dkms gcc make linux-headers-$(uname -r)"
    return labs(nodes=1).state("tooled", lambda _: working(labs).sh("n1", tools))


def doca(lab, repository, key):
    lab.send_folder("n1", repository, "/srv/doca")
    return doca_variables(key)


def doca_variables(key):
    return {"rdmakit_stack": "doca", "rdmakit_doca_url": "file:///srv/doca", "rdmakit_doca_key": str(key.public)}


def assert_stopped_and_whole(lab, variables, *words, state=PACKAGES):
    before = lab.sh("n1", state)
    play = lab.play("site", variables=variables)
    assert play.code != 0
    assert [word for word in words if word not in play.output] == [], play.output[-5000:]
    assert lab.sh("n1", state) == before
    report = lab.check("n1", "--strict")
    assert report.code == 0, report


def test_a_bad_signature_stops_the_play_and_leaves_the_node_working(node, debians, key, tmp_path):
    repository = repositories.doca_debs(tmp_path, debians, key)
    signed = repository / "InRelease"
    signed.write_text(signed.read_text().replace("Date: Wed", "Date: Thu"))
    assert_stopped_and_whole(node, doca(node, repository, key), "DOCA-OFED was not installed", "BADSIG")


@pytest.mark.parametrize("build", [repositories.BUILD, f"{repositories.BUILD} || true"], ids=["loud", "silent"])
def test_a_failed_build_stops_the_play_and_leaves_the_node_working(tooled, debians, key, tmp_path, build):
    repository = repositories.doca_debs(tmp_path, debians, key, build=build, broken=True)
    assert_stopped_and_whole(tooled, doca(tooled, repository, key), "no such symbol in this kernel")


def test_modules_for_the_running_kernel_do_not_pass_for_those_of_the_next(tooled, debians, key, tmp_path):
    tooled.sh(
        "n1", "touch /boot/vmlinuz-6.99.0; mkdir -p /lib/modules/6.99.0/build; touch /lib/modules/6.99.0/build/Makefile"
    )
    variables = doca(tooled, repositories.doca_debs(tmp_path, debians, key), key)
    assert_stopped_and_whole(tooled, variables, "kernel 6.99.0 has no mlx_compat")


def test_a_kernel_that_demands_signed_modules_is_refused_beforehand(node, key, tmp_path):
    node.sh("n1", "echo 1 >/sys/module/module/parameters/sig_enforce")
    assert_stopped_and_whole(node, doca(node, tmp_path, key), "Secure Boot", "mokutil --import")


@pytest.fixture
def with_doca(labs, debians, key, tmp_path, request):
    def make(lab):
        request.getfixturevalue("tooled")
        # The compiler stays in place, since it takes minutes to unpack. DKMS and the headers are the role's to bring.
        lab.sh("n1", "dpkg --purge dkms linux-headers-$(uname -r)")
        variables = doca(lab, repositories.doca_debs(tmp_path, debians, key), key)
        before = lab.fingerprint("n1")
        assert "doca-ofed" in lab.play("site", "--check", variables=variables).succeeded().output
        assert lab.fingerprint("n1") == before
        assert "n1: READY" in lab.play("site", variables=variables).succeeded().output

    return labs(nodes=1).state("doca", make)


def test_doca_builds_loads_replaces_the_distributions_stack_and_stays(with_doca, key):
    node, host = with_doca, with_doca.host("n1")
    assert "mlx_compat" in host.file("/proc/modules").content_string
    assert "installed" in node.sh("n1", "dkms status")
    assert {host.package(name).version for name in ("libibverbs1", "rdmacm-utils")} == {VENDOR_VERSION}
    assert not host.file("/flashed").exists
    for held_off in ("python3-pyverbs", "mlnx-fw-updater"):
        assert "no installation candidate" in node.ssh("n1", f"apt-get -s install {held_off}").stderr
    for variables in (doca_variables(key), None):
        assert node.play("site", "--tags", "userspace", variables=variables).succeeded().count("n1", "changed") == 0
    assert "Two are never mixed" in node.play("site", variables={"rdmakit_stack": "distro"}).output


def test_uninstall_puts_back_the_packages_that_doca_replaced(labs, with_doca):
    with_doca.play("uninstall").succeeded()
    after = set(with_doca.sh("n1", PACKAGES).splitlines())
    with_doca("restore", "tooled")
    tools = set(with_doca.sh("n1", PACKAGES).splitlines()) - set(working(labs).sh("n1", PACKAGES).splitlines())
    differences = (after - tools) ^ set(with_doca.sh("n1", "cat /root/before").splitlines())
    # rdmakit brought Perl, and the build tools have come to depend on it.
    assert [line for line in differences if not re.match("ii +(perl|libperl|libgdbm)", line)] == []


def test_a_vendors_module_that_replaces_a_loaded_one_needs_a_reboot(tooled, debians, key, tmp_path):
    variables = doca(tooled, repositories.doca_debs(tmp_path, debians, key), key)
    tooled.sh("n1", "install -D -t /lib/modules/$(uname -r)/updates $(modinfo -n ib_uverbs)")
    boot = tooled.sh("n1", "cat /proc/sys/kernel/random/boot_id")
    refused = tooled.play("site", "--tags", "userspace", variables=variables)
    assert (refused.code != 0, "ib_uverbs still run" in refused.output) == (True, True), refused.output[-3000:]
    assert tooled.sh("n1", "cat /proc/sys/kernel/random/boot_id") == boot
    tooled.play("site", "--tags", "userspace", variables={**variables, "rdmakit_allow_reboot": True}).succeeded()
    assert tooled.sh("n1", "cat /proc/sys/kernel/random/boot_id") != boot


SERVE_WITH_A_PASSWORD = """
import base64, functools, http.server
class Mirror(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:s3cret#@").decode():
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 8080), functools.partial(Mirror, directory="/srv")).serve_forever()
"""


def install_from_a_mirror_with_a_password(lab, variables):
    lab.sh("n1", "cat >/root/mirror.py; systemd-run python3 /root/mirror.py", stdin=SERVE_WITH_A_PASSWORD)
    url = "http://me:s3cret%23%40@127.0.0.1:8080/doca/"
    play = lab.play("site", "--diff", "-v", variables={**variables, "rdmakit_doca_url": url}).succeeded()
    assert ("n1: READY" in play.output, "s3cret" in play.output) == (True, False)
    assert (
        lab.sh("n1", "find /etc /var/lib /var/log /var/cache -type f -perm -o=r -exec grep -ls s3cret {} + || true")
        == ""
    )


def test_a_mirrors_password_is_roots_alone(tooled, debians, key, tmp_path):
    install_from_a_mirror_with_a_password(tooled, doca(tooled, repositories.doca_debs(tmp_path, debians, key), key))


def test_a_pinned_version_is_installed_by_a_downgrade_and_outlasts_an_upgrade(node, key, tmp_path):
    for version in ("1.0", "2.0"):
        repositories.deb(tmp_path, "site-tool", version)
    node.send_folder("n1", repositories.index_debs(tmp_path, key), "/srv/site")
    node.sh("n1", "echo 'deb [trusted=yes] file:/srv/site ./' >>/etc/apt/sources.list")
    node.sh("n1", "apt-get -qq update; apt-get -qq install site-tool")
    node.play("site", "--tags", "userspace", variables={"rdmakit_package_versions": {"site-tool": "1.*"}}).succeeded()
    node.sh("n1", "apt-get -qq upgrade")
    assert node.host("n1").package("site-tool").version == "1.0"


@pytest.fixture
def enterprise(labs, debians, key, tmp_path_factory, request):
    """A node that says it is Rocky 9, and gets its stack through dnf. All else about it is Debian's."""

    def disguise(lab):
        request.getfixturevalue("tooled")
        lab.sh("n1", "apt-get -qq install --no-install-recommends dnf rpm gpg")
        lab.sh("n1", f"dpkg --purge perftest {' '.join(repositories.PARTS)}")
        lab.sh(
            "n1",
            r"printf 'ID=rocky\nNAME=Rocky\nID_LIKE=rhel\nVERSION_ID=9.4\n' >/usr/lib/os-release; rm /etc/debian_version; "
            "mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 9 >/etc/dnf/vars/releasever; "
            "rm /var/lib/rdmakit/packages.json; "
            r"printf '[baseos]\nname=base\nbaseurl=file:///srv/baseos\ngpgcheck=0\n' >/etc/yum.repos.d/base.repo; "
            r"printf '[main]\nexcludepkgs=site-secret\n' >/etc/dnf/dnf.conf",
        )
        lab.send_folder("n1", repositories.baseos_rpms(tmp_path_factory.mktemp("baseos"), debians, key), "/srv/baseos")
        lab.sh("n1", f"dnf -qy install iproute libibverbs; ({RPMS}) >/root/before")

    def make(lab):
        assert "n1: READY" in lab.state("rocky", disguise).play("site").succeeded().output

    return labs(nodes=1).state("enterprise", make)


def test_under_dnf_a_damaged_package_is_mended_and_a_second_run_changes_nothing(enterprise):
    enterprise.sh("n1", "rm /usr/lib/*/libibverbs/librxe-*")
    assert "n1: READY" in enterprise.play("site", "--tags", "userspace,verify").succeeded().output
    assert enterprise.play("site", "--skip-tags", "verify").succeeded().count("n1", "changed") == 0


def test_under_dnf_doca_is_refused_with_the_wrong_key_and_installed_with_the_right(
    enterprise, debians, key, tmp_path_factory
):
    lab, stranger = enterprise, repositories.Key(tmp_path_factory.mktemp("key"))
    stranger.close()
    variables = doca(lab, repositories.doca_rpms(tmp_path_factory.mktemp("doca"), debians, key), key)
    wrong = {**variables, "rdmakit_doca_key": str(stranger.public)}
    assert_stopped_and_whole(lab, wrong, "DOCA-OFED was not installed", "GPG", state=RPMS)
    install_from_a_mirror_with_a_password(lab, variables)
    assert lab.sh("n1", "rpm -q libibverbs").startswith(f"libibverbs-{VENDOR_VERSION}")
    assert "mlx_compat" in lab.sh("n1", "cat /proc/modules; test ! -e /flashed")
    assert lab.sh("n1", "dnf -q repoquery python3-pyverbs mlnx-fw-updater") == ""
    lab.play("uninstall").succeeded()
    assert lab.sh("n1", RPMS) == lab.sh("n1", "cat /root/before")
