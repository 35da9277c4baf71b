import json
import shutil
from pathlib import Path

from support.lab import BIN, run


def processes_of(home):
    """Return the command lines that mention a lab's folder, or run in it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            command, folder = (process / "cmdline").read_text(), (process / "cwd").readlink()
        except OSError:
            continue
        if ("qemu" in command and folder.is_relative_to(home)) or command.startswith("ssh: /tmp/rdmalab"):
            found.append(command)
    return found


def test_ssh_passes_input_arguments_and_the_exit_code(bare):
    assert bare.ssh("n2", "cat; hostname; exit 7", stdin="hello\n").returncode == 7
    assert bare.sh("n2", "cat; hostname", stdin="hello\n") == "hello\nn2\n"
    assert bare("ssh", "n1", "--", "printf", "%s|", "a b", "$HOME") == "a b|$HOME|"


def test_restore_brings_back_disk_and_memory(bare):
    boot = bare.sh("n1", "touch /root/mark /run/mark; cat /proc/sys/kernel/random/boot_id")
    bare("restore", "bare")
    assert bare.sh("n1", "test ! -e /root/mark -a ! -e /run/mark; cat /proc/sys/kernel/random/boot_id") == boot


def test_names_resolve_to_the_management_network(bare):
    assert "dev eth2" in bare.sh(
        "n1", "ping -c1 n2 >/dev/null; ip route get $(getent ahostsv4 n2 | head -1 | cut -d' ' -f1)"
    )


def test_down_leaves_no_process_and_keeps_saved_states(bare):
    others = set(processes_of(Path("/nowhere")))
    bare.sh("n1", "true")
    assert len([command for command in processes_of(bare.home) if "qemu" in command]) == 3
    bare("down")
    assert set(processes_of(bare.home)) < others
    status = run(BIN / "rdmalab", "status", env=bare.env)
    assert status.returncode == 1
    assert "bare" in status.stdout


def test_a_failed_boot_shows_the_console_and_leaves_no_process(bare, tmp_path):
    image = json.loads((bare.home / "running/lab.json").read_text())["image"]
    bare("down")
    base, packages = Path(image["base"]), Path(image["packages"])
    copy = tmp_path / "cache" / base.parent.name
    shutil.copytree(base, copy / base.name, ignore=shutil.ignore_patterns("*.qcow2"))
    (copy / packages.name).symlink_to(packages)
    run("qemu-img", "create", "-f", "qcow2", copy / base.name / "root.qcow2", "1G")
    env = {"RDMALAB_HOME": str(tmp_path / "home"), "RDMALAB_CACHE": str(tmp_path / "cache")}
    done = run(BIN / "rdmalab", "up", "--nodes", "1", env=env)
    assert done.returncode == 1
    assert "the root disk cannot be mounted" in done.stderr
    assert not [command for command in processes_of(tmp_path) if "qemu" in command]
