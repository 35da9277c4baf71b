"""Seeded properties of the readers that judge the next boot."""

import gzip
import lzma
import random
import subprocess
from contextlib import suppress

import pytest
from support.boot_tree import Host, archive, write

from rdmakit.base import programs
from rdmakit.facts import boot, cpio, modprobe, udev_events, unit_files


def some_files(generator, folder):
    return {f"{folder}/{'x' * size}": generator.randbytes(generator.randint(1, 40)) for size in range(1, 6)}


def test_files_come_out_of_any_run_of_archives(tmp_path):
    generator, image = random.Random(1), tmp_path / "image"
    for _ in range(20):
        parts = [some_files(generator, number) for number in range(generator.randint(1, 4))]
        pack = generator.choice((bytes, gzip.compress, lambda data: lzma.compress(data, preset=0)))
        image.write_bytes(b"".join(map(archive, parts[:-1])) + pack(archive(parts[-1])))
        wanted = {name: content for part in parts for name, content in part.items() if len(name) % 2}
        assert cpio.files(str(image), lambda name: len(name) % 2) == wanted


@pytest.mark.skipif(not all(map(programs.find, ("cpio", "zstd"))), reason="needs cpio and zstd")
def test_files_come_out_of_what_cpio_and_zstd_made(tmp_path):
    files = some_files(random.Random(2), "lib")
    write(tmp_path, files)
    script = "find lib/x | cpio -o -H newc >image; find lib | cpio -o -H newc | zstd >>image"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert cpio.files(str(tmp_path / "image"), bool) == files


def test_a_cut_archive_is_damaged_and_a_garbled_one_raises_nothing_else(tmp_path):
    generator, image = random.Random(3), tmp_path / "image"
    whole = archive(some_files(generator, "lib"))
    for _ in range(100):
        at = generator.randrange(1, whole.index(b"TRAILER"))
        image.write_bytes(whole[:at])
        with pytest.raises(cpio.DamagedError):
            cpio.files(str(image), bool)
        image.write_bytes(whole[:at] + generator.randbytes(1) + whole[at + 1 :])
        with suppress(cpio.DamagedError):
            assert len(cpio.files(str(image), bool)) <= 5


def broken_up(generator, words):
    return "".join(word + generator.choice((" ", "  ", " \\\n", " \\\n  ")) for word in words[:-1]) + words[-1] + "\n"


def test_a_line_means_the_same_wherever_it_is_continued(tmp_path):
    generator, tree = random.Random(4), Host(str(tmp_path))
    for _ in range(40):
        values = [f"v{generator.randrange(99)}" for _ in range(generator.randint(1, 4))]
        files = {
            "etc/modprobe.d/a.conf": broken_up(generator, ["options", "ib-core", *values]),
            "etc/udev/rules.d/a.rules": broken_up(generator, [f'RUN+="{value}",' for value in values]),
            "unit": "[Service]\n" + broken_up(generator, ["ExecStart=", *values]),
        }
        write(tmp_path, files)
        (setting,), (entry,) = modprobe.settings(tree, ["/etc"]), unit_files.parse(tree, ["/unit"])
        run = udev_events.Event(tree, "/sys/class/net/eth0", "net").assignments(udev_events.rules(tree))
        assert (setting.name, setting.rest.split()) == ("ib_core", values)
        assert entry.value.split() == [one.value for one in run] == values


def test_grub_boots_the_entry_at_any_default_position(tmp_path):
    generator = random.Random(5)
    for _ in range(20):
        count = generator.randint(1, 5)
        chosen = generator.randrange(count)
        menu = "".join(
            f"menuentry 'a {n}' {{\nlinux /vmlinuz-{n} ro x={n}\ninitrd /i-{n} $t\n}}\n" for n in range(count)
        )
        write(tmp_path, {"boot/grub/grub.cfg": f'set default="{chosen}"\n{menu}'})
        entry = boot.next_entry(Host(str(tmp_path)))
        assert (entry.kernel, entry.initrds) == (str(chosen), (f"/i-{chosen}",))
        assert entry.command_line.text.split() == ["ro", f"x={chosen}"]
