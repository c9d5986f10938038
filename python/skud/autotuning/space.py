"""A function's configurations, and their names."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from skud._errors import BadProblem
from skud._library import Json
from skud.autotuning.words import word_of

Settings = dict[str, Any]
Restriction = str | Callable[[Settings], object]

MOST_LISTED = 1 << 14
_MOST_DRAWS = 1 << 18

# What the daemon's expressions have too.
_FUNCTIONS = {name: getattr(math, name) for name in ("ceil", "floor", "sqrt", "log2")}


def _tests_of(
    restrictions: Sequence[Restriction], names: Iterable[str]
) -> list[Callable[[Settings], object]]:
    def test_of(text: str) -> Callable[[Settings], object]:
        try:
            code = compile(text.strip(), "<restriction>", "eval")
        except SyntaxError as error:
            raise BadProblem(f"the restriction {text!r} is no expression: {error.msg}") from None

        def holds(settings: Settings) -> object:
            try:
                return eval(code, _FUNCTIONS | settings)
            except NameError as error:
                raise BadProblem(
                    f"the restriction {text!r}: {error}; it may use {', '.join(names)}"
                ) from None
            except ArithmeticError:
                return False

        return holds

    return [test_of(one) if isinstance(one, str) else one for one in restrictions]


class Names:
    """Gives each of a parameter's values a word of its own."""

    def __init__(self) -> None:
        self.values: dict[str, dict[str, Any]] = {}

    def word(self, name: str, value: Any) -> str:
        known = self.values.setdefault(name, {})
        word = word_of(value)
        while (other := known.setdefault(word, value)) is not value and (other == value) is not True:
            word += "_"
        return word


class Listed:
    """Configurations by name, the default first. Each may be of any type."""

    def __init__(self, by_name: dict[str, Any]) -> None:
        self.by_name = by_name

    @staticmethod
    def of(configs: Sequence[Any], settings_of: Callable[[Any], Settings] = dict) -> "Listed":
        if not 0 < len(configs) <= MOST_LISTED:
            raise BadProblem(
                f"expected 1 to {MOST_LISTED} legal configurations, but there are {len(configs)}"
            )
        every = [settings_of(config) for config in configs]
        parameters = dict.fromkeys(name for settings in every for name in settings)
        names, by_name = Names(), dict[str, Any]()
        for config, settings in zip(configs, every, strict=True):
            words = (f"{name}={names.word(name, settings.get(name, 'unset'))}" for name in parameters)
            by_name.setdefault(",".join(words), config)
        return Listed(by_name)

    def request(self) -> Json:
        return {"configurations": list(self.by_name)}

    def find(self, name: str) -> Any:
        return self.by_name[name]

    def sample(self, count: int) -> list[str]:
        """The default, and others from all over."""
        first, *rest = self.by_name
        return [first, *(rest if len(rest) < count else random.Random(0).sample(rest, count - 1))]


class Grid:
    """A space that is too large to list. The daemon applies its restrictions."""

    def __init__(self, space: dict[str, list[Any]], restrictions: Sequence[Restriction]) -> None:
        if not all(isinstance(one, str) for one in restrictions):
            raise BadProblem(f"in a space of over {MOST_LISTED} choices, each restriction must be a string")
        names = Names()
        self._values = {
            name: {names.word(name, one): one for one in values} for name, values in space.items()
        }
        self._restrictions = [str(one).strip() for one in restrictions]
        self._tests = _tests_of(restrictions, space)

    def request(self) -> Json:
        parameters = [{"name": name, "values": list(values)} for name, values in self._values.items()]
        return {"parameters": parameters, "restrictions": self._restrictions}

    def find(self, name: str) -> Settings:
        pairs = (word.split("=") for word in name.split(","))
        return {parameter: self._values[parameter][value] for parameter, value in pairs}

    def sample(self, count: int) -> list[str]:
        choices = [[f"{name}={word}" for word in words] for name, words in self._values.items()]
        draw = random.Random(0).choice
        usual = ",".join(words[0] for words in choices)
        drawn = itertools.chain([usual], (",".join(map(draw, choices)) for _ in range(_MOST_DRAWS)))
        legal = (name for name in drawn if all(holds(self.find(name)) for holds in self._tests))
        if sample := list(dict.fromkeys(itertools.islice(legal, count))):
            return sample
        raise BadProblem("no configuration was found that meets the restrictions")


Space = Listed | Grid


def values_of(space: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    for name, values in space.items():
        if isinstance(values, str | set) or not isinstance(values, Iterable):
            raise BadProblem(f"the space gives {name} the value {values!r}, where a list was expected")
    return {name: list(values) for name, values in space.items()}


def points_of(space: dict[str, list[Any]]) -> Iterator[Settings]:
    return (dict(zip(space, values, strict=True)) for values in itertools.product(*space.values()))


def legal(
    configs: Iterable[Any], restrictions: Sequence[Restriction], settings_of: Callable[[Any], Settings] = dict
) -> list[Any]:
    configs = list(configs)
    tests = _tests_of(restrictions, settings_of(configs[0]) if configs else ())
    return [config for config in configs if all(holds(settings_of(config)) for holds in tests)]


def space_of(
    configs: Sequence[Settings] | None,
    space: Mapping[str, Iterable[Any]] | None,
    restrictions: Sequence[Restriction],
) -> Space:
    if space is None:
        return Listed.of(legal(map(dict, configs or ()), restrictions))
    values = values_of(space)
    if math.prod(map(len, values.values())) > MOST_LISTED:
        return Grid(values, restrictions)
    return Listed.of(legal(points_of(values), restrictions))
