import pytest

from rdmakit.probes.binding import bundled_library
from rdmakit.probes.verbs.interface import errno_of

PACKAGE = "/usr/lib/python3/dist-packages/pyverbs"


@pytest.mark.parametrize(
    ("path", "bundled"),
    [
        ("/usr/lib/x86_64-linux-gnu/libibverbs.so.1.14.56.1", False),
        (f"{PACKAGE}/libibverbs_enums.cpython-313-x86_64-linux-gnu.so", False),
        (f"{PACKAGE}.libs/libibverbs-3f1a9c02.so.1.14.48.0", True),
        (f"{PACKAGE}/libibverbs.so.1", True),
    ],
)
def test_only_a_libibverbs_that_came_with_pyverbs_counts_as_bundled(path, bundled):
    assert bundled_library(f"7f00-7f01 r-xp 00000000 fe:00 12    {path}\n", PACKAGE) == (path if bundled else None)


@pytest.mark.parametrize(("code", "found"), [(22, 22), (-22, 22), (0, None), (-1, None)])
def test_a_provider_may_give_its_errno_with_either_sign_or_not_at_all(code, found):
    assert errno_of(OSError(code, "ibv_create_qp failed")) == found
