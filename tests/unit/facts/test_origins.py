"""Who set it, loaded it or refused it: read from the traces of the real bash and loader, and from audit lines."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmakit.facts import denials, limits, loader_trace, origins
from rdmakit.facts.tree import Tree
from rdmakit.model.facts import Account, Line
from rdmakit.model.inquiry import Defect

SEEDED = settings(derandomize=True, deadline=None, max_examples=50, database=None)
# From the tests of canonical/hotsos.
APPARMOR = (
    'audit: type=1400 audit(1646348231.139:38839): apparmor="DENIED" operation="open" '
    'profile="/usr/bin/neutron-l3-agent" name="/proc/3178525/fd/" pid=3178525 comm="/usr/bin/python" '
    'requested_mask="r" denied_mask="r" fsuid=118 ouid=118'
)
# From pull request 737 of fedora-selinux/selinux-policy.
SELINUX = (
    "type=AVC msg=audit(04/30/2021 07:17:17.956:273) : avc:  denied  { open } for  pid=57646 comm=tgtd "
    'path=/dev/infiniband/rdma_cm dev="devtmpfs" ino=547 scontext=system_u:system_r:tgtd_t:s0 '
    "tcontext=system_u:object_r:infiniband_device_t:s0 tclass=chr_file permissive=1"
)


def bash_trace(profile):
    """PS4 is set by a command, since root's bash does not take it from the environment."""
    command = ["bash", "--norc", "-c", 'PS4=$1; set -x; . "$2"', "bash", origins.BASH_TRACE, str(profile)]
    done = subprocess.run(command, env={"PATH": os.defpath}, capture_output=True, text=True, check=True)
    return origins.traced(done.stderr)


def test_the_command_that_ran_is_found_in_a_file_that_a_profile_reads(tmp_path):
    site, profile = tmp_path / "site limits.sh", tmp_path / "profile"
    site.write_text("most=40\nlower() {\n  ulimit -S -n $most\n}\nif false; then ulimit -n 40; fi\n")
    profile.write_text(f"echo welcome >&2\n. '{site}'\nulimit -S -n 50\nlower\n")
    lines = bash_trace(profile)
    assert origins.of_ulimit(lines, "nofile", 40) == Line(str(site), 3, "ulimit -S -n 40")
    assert origins.of_ulimit(lines, "nofile", 4) is None
    assert origins.of_ulimit(lines, "nproc", 40) is None


@pytest.mark.parametrize("command", ["ulimit -l 0", "ulimit -Sl 0", "ulimit -S -l 0", "ulimit -l -S 0"])
def test_each_spelling_of_ulimit_is_found(tmp_path, command):
    profile = tmp_path / "profile"
    profile.write_text(f"{command}\n")
    assert origins.of_ulimit(bash_trace(profile), "memlock", 0) == Line(str(profile), 1, command)


def test_a_variables_last_assignment_is_shown_without_the_rest_of_its_line(tmp_path):
    profile = tmp_path / "profile"
    profile.write_text("SYSFS_PATH=/old\nexport TOKEN=secret SYSFS_PATH=/new\nMY_SYSFS_PATH=/other\n")
    assert origins.of_variable(bash_trace(profile), "SYSFS_PATH") == Line(str(profile), 2, "SYSFS_PATH=/new")


def test_the_line_of_limits_conf_is_one_that_applies_to_the_user():
    texts = ("@hpc - memlock 64", "bob - memlock 64", "* - memlock 640")
    lines = [Line("/etc/security/limits.conf", number, text) for number, text in enumerate(texts, 1)]
    assert origins.of_pam_limit(lines, "memlock", 64 << 10, Account("ann", 1000, {"hpc": 500})) == lines[0]
    assert origins.of_pam_limit(lines, "memlock", 64 << 10, Account("eve", 1001, {"eve": 1001})) is None


def test_the_loaders_trace_gives_what_was_tried_after_the_mark(tmp_path):
    program = f"""
import contextlib, ctypes, sys
for name in ("libearly.so", {loader_trace.MARK!r}, "libabsent.so.1", "libresolv.so.2", sys.argv[1]):
    print(name, file=sys.stderr, flush=True)
    with contextlib.suppress(OSError):
        ctypes.CDLL(name if ".so" in name else None)
"""
    named = f"{tmp_path}/a folder/libmlx5-rdmav34.so"
    searched = os.pathsep.join(filter(None, (str(tmp_path), os.environ.get("LD_LIBRARY_PATH"))))
    variables = {**loader_trace.VARIABLES, "LD_LIBRARY_PATH": searched}
    done = subprocess.run(
        [sys.executable, "-IS", "-c", program, named], env=variables, capture_output=True, text=True, check=True
    )
    tried = loader_trace.tried(done.stderr)
    assert f"{tmp_path}/libabsent.so.1" in tried
    assert tried[-1] == named
    assert {os.path.basename(path) for path in tried if os.path.exists(path)} == {"libresolv.so.2"}
    assert "libearly.so" in done.stderr
    assert not any("libearly" in path for path in tried)
    assert len(tried) == len(set(tried))


def test_apparmors_denial_names_the_file_and_the_profile():
    words = "is refused by the AppArmor profile /usr/bin/neutron-l3-agent (operation open)"
    assert list(denials.of_process([APPARMOR], 3178525)) == [Defect("security", "/proc/3178525/fd/", words)]


def test_selinuxs_denial_names_the_file_and_both_contexts():
    (defect,) = denials.of_process([SELINUX.replace("permissive=1", "permissive=0")], 57646)
    assert defect.name == "/dev/infiniband/rdma_cm"
    assert defect.words.endswith("system_r:tgtd_t:s0 may not open system_u:object_r:infiniband_device_t:s0")


@pytest.mark.parametrize(
    ("message", "pid"), [(SELINUX, 57646), (APPARMOR.replace("DENIED", "ALLOWED"), 3178525), (APPARMOR, 317852)]
)
def test_what_was_let_through_or_refused_to_another_process_is_no_defect(message, pid):
    assert not list(denials.of_process([message], pid))


@SEEDED
@given(st.lists(st.sampled_from((*APPARMOR.split(), *SELINUX.split())) | st.text(max_size=3)).map(" ".join))
def test_no_shuffled_audit_line_blames_a_process_that_it_does_not_name(message):
    assert not list(denials.of_process([message], 42))


@SEEDED
@given(st.integers(1, 10**6), st.text("ab /.[]'$", max_size=9), st.text(st.characters(exclude_characters="\n")))
def test_either_trace_keeps_any_path_whole_among_other_output(number, name, noise):
    assert origins.traced(f"{noise}\n++rdmakit {number} /{name}\t{noise}\n") == [Line(f"/{name}", number, noise)]
    trace = f"{loader_trace.MARK}\n{noise}\n{number:10}:\t  trying file=/{name}\n"
    assert loader_trace.tried(trace) == [f"/{name}"]


def pam_modules(folder, files, kind=""):
    (folder / "etc/pam.d").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / "etc/pam.d" / name).write_text(text)
    stack = limits.pam_stack(Tree(str(folder)), "sshd", kind)
    return [word for line in stack for word in line.split() if word.endswith(".so")]


def test_debians_include_takes_lines_of_every_kind_in_its_place(tmp_path):
    files = {
        "sshd": "@include common\n# session required pam_env.so\nsession required pam_limits.so # not pam_mail.so\n",
        "common": "auth [success=1 default=ignore] pam_unix.so\nsession\toptional\tpam_systemd.so\n",
    }
    assert pam_modules(tmp_path, files) == ["pam_unix.so", "pam_systemd.so", "pam_limits.so"]
    assert pam_modules(tmp_path, files, "session") == ["pam_systemd.so", "pam_limits.so"]


def test_red_hats_include_and_substack_take_only_lines_of_their_kind(tmp_path):
    shared = "auth required pam_env.so\nsession required pam_limits.so\n-session optional pam_systemd.so\n"
    files = {"sshd": "auth substack password-auth\n", "password-auth": shared}
    assert pam_modules(tmp_path, files) == ["pam_env.so"]
    files["sshd"] += "session include password-auth\nsession include absent\n"
    assert pam_modules(tmp_path, files, "session") == ["pam_limits.so", "pam_systemd.so"]


def test_a_stack_that_includes_itself_ends(tmp_path):
    assert set(pam_modules(tmp_path, {"sshd": "@include sshd\nsession required pam_limits.so\n"})) == {"pam_limits.so"}
