import pickle
from dataclasses import FrozenInstanceError, replace

import pytest

from rdmakit.facts.model import Gid, PKey, Port


def test_a_record_behaves_as_a_frozen_dataclass():
    port = Port("a", number=1)
    assert port == pickle.loads(pickle.dumps(port)) == replace(Port("a", 2), number=1) != Port("a", 2)
    assert port.counters == {}
    assert port.counters is not Port("a", 1).counters
    assert len({PKey(0, 1), PKey(0, 1), Gid(0, 1)}) == 2
    assert repr(PKey(0, 1)) == "PKey(index=0, value=1)"
    with pytest.raises(FrozenInstanceError):
        port.number = 2


@pytest.mark.parametrize(("given", "named"), [((0,), {}), ((0, 1, 2), {}), ((0, 1), {"other": 1})])
def test_a_missing_or_unknown_field_is_refused(given, named):
    with pytest.raises(TypeError, match="index, value"):
        PKey(*given, **named)
