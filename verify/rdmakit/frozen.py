"""`@frozen` makes a frozen dataclass, at a tenth of the cost.

The standard decorator compiles six methods for each class at every start, which for our 60 classes took longer than
importing pyverbs. These share one set of methods.
"""

from __future__ import annotations

import dataclasses
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

Class = TypeVar("Class", bound=type)


def _refuse(self: object, name: str, value: object = None) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"cannot change the field {name!r}")


def _freeze(kind: Any) -> Any:
    fields = dataclasses.fields(dataclasses.dataclass(kind, init=False, repr=False, eq=False))
    names = [field.name for field in fields]
    wanted, values_of = set(names), attrgetter(*names)
    defaults = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}
    makers = [(field.name, field.default_factory) for field in fields if callable(field.default_factory)]

    def initialise(self: object, /, *given: object, **named: object) -> None:
        state = self.__dict__
        state.update(defaults)
        state.update(zip(names, given), **named)
        for name, make in makers:
            if name not in state:
                state[name] = make()
        if state.keys() != wanted or len(given) > len(names):
            raise TypeError(f"{kind.__name__} has the fields {', '.join(names)}")

    kind.__init__, kind.__setattr__, kind.__delattr__ = initialise, _refuse, _refuse
    kind.__eq__ = lambda self, other: values_of(self) == values_of(other) if type(other) is kind else NotImplemented
    kind.__hash__ = lambda self: hash(values_of(self))
    kind.__repr__ = lambda self: f"{kind.__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
    return kind


if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
    def frozen(kind: Class) -> Class: ...

else:
    frozen = _freeze
