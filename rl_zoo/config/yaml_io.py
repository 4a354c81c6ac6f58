"""YAML as people save it, read into plain data with the line of every key."""

import copy
import functools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rl_zoo.config.values import IMPORT, MAX_DEPTH, MAX_VALUES, parse_number
from rl_zoo.core.errors import ConfigError

MAX_BYTES = 256 * 1024

_TAG = "tag:yaml.org,2002:"
_MERGE = _TAG + "merge"
_ORDERED_DICT = _TAG + "python/object/apply:collections.OrderedDict"
_NUMBER = re.compile(r"^[-+]?(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?$")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

KeyPath = tuple[Any, ...]


@dataclass
class Document:
    """Plain data, and where each part of it was written."""

    name: str
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def place(self, *path: Any) -> str:
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.name}, line {self.lines[path]}" if path else self.name


@dataclass(frozen=True)
class SkippedObject:
    """Stands for a tagged Python object that was not built. No setting accepts it."""

    tag: str


class _Loader(yaml.SafeLoader):
    """Turns text into nodes, and nodes into data. It builds no objects, and counts values as aliases expand."""

    def __init__(self, text: str, name: str, skip_objects: bool) -> None:
        super().__init__(text)
        self.document, self.skip_objects = Document(name), skip_objects
        self.depth = self.count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=_TOO_DEEP, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        # YAML 1.1 takes 3e-4 for text, 010 for eight and 1:30 for ninety. Nobody means that.
        if kind is yaml.ScalarNode and implicit[0]:
            if _NUMBER.match(value):
                return "number"
            if value == "None":
                return _TAG + "null"
            if ":" in value or value == "=" or re.match(r"\d{4}-", value):
                return _TAG + "str"
        return super().resolve(kind, value, implicit)

    def error(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self.document.name}, line {node.start_mark.line + 1}: {problem}")

    def read(self, node: yaml.Node, path: KeyPath, depth: int = 0) -> Any:
        self.count += 1
        if self.count > MAX_VALUES:
            raise self.error(node, f"more than {MAX_VALUES:,} values once aliases are expanded. Use fewer aliases.")
        if depth > MAX_DEPTH:
            raise self.error(node, f"{_TOO_DEEP}, or an alias that contains itself.")
        if self.skip_objects and node.tag.startswith(_TAG + "python/object") and node.tag != _ORDERED_DICT:
            return SkippedObject(node.tag.replace(_TAG, "!!"))
        if isinstance(node, yaml.ScalarNode):
            return self.scalar(node)
        if node.tag == _ORDERED_DICT:
            return self.mapping(self.ordered_pairs(node), path, depth)
        if node.tag == _TAG + "map":
            return self.mapping(node.value, path, depth)
        if node.tag not in (_TAG + "seq", _TAG + "python/tuple"):
            raise self.unknown_tag(node)
        items = []
        for index, child in enumerate(node.value):
            self.document.lines[(*path, index)] = child.start_mark.line + 1
            items.append(self.read(child, (*path, index), depth + 1))
        return items if node.tag == _TAG + "seq" else tuple(items)

    def unknown_tag(self, node: yaml.Node) -> ConfigError:
        tag = node.tag.replace(_TAG, "!!")
        return self.error(
            node, f"the tag {tag} is not read, as it could run code. Write a plain value or a dotted path."
        )

    def scalar(self, node: yaml.ScalarNode) -> Any:
        if node.tag.startswith(_TAG + "python/name:"):
            return IMPORT + node.tag.removeprefix(_TAG + "python/name:")
        kind = node.tag.removeprefix(_TAG)
        if kind not in ("number", "str", "null", "bool", "int", "float"):
            raise self.unknown_tag(node)
        try:
            if kind == "number" or (kind == "int" and _NUMBER.match(node.value)):
                return parse_number(node.value)
            return self.construct_object(node)
        except (ValueError, KeyError, IndexError):
            raise self.error(node, f"'{node.value[:40]}' is not a valid {kind}.") from None

    def ordered_pairs(self, node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
        """The entries of an OrderedDict, which is how RL Baselines3 Zoo saves `config.yml` and `args.yml`."""
        pairs = node.value[0].value if node.value and isinstance(node.value[0], yaml.SequenceNode) else None
        if pairs is None or not all(isinstance(pair, yaml.SequenceNode) and len(pair.value) == 2 for pair in pairs):
            raise self.error(node, "this OrderedDict is not a list of [key, value] pairs.")
        return [(pair.value[0], pair.value[1]) for pair in pairs]

    def mapping(self, pairs: list[tuple[yaml.Node, yaml.Node]], path: KeyPath, depth: int) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for key_node, value_node in [pair for pair in pairs if pair[0].tag == _MERGE]:
            for source in reversed(value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]):
                if not isinstance(source, yaml.MappingNode):
                    raise self.error(key_node, "'<<' needs the alias of a mapping.")
                result.update(self.read(source, path, depth + 1))
        seen: dict[Any, int] = {}
        for key_node, value_node in [pair for pair in pairs if pair[0].tag != _MERGE]:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(key_node, "a key must be a single word.")
            key = self.scalar(key_node) if key_node.tag == "number" else key_node.value.strip()
            if key in seen:
                raise self.error(key_node, f"'{key}' is already set on line {seen[key]}. Keep one of the two.")
            seen[key] = self.document.lines[(*path, key)] = key_node.start_mark.line + 1
            result[key] = self.read(value_node, (*path, key), depth + 1)
        return result


def _decode(raw: bytes) -> str:
    # YAML and JSON tell UTF-8, UTF-16 and UTF-32 apart by the same rule.
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError:
        return raw.decode("cp1252" if encoding.startswith("utf-8") else encoding, errors="replace")


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _syntax_error(error: yaml.MarkedYAMLError, text: str, name: str) -> ConfigError:
    lines = text.split("\n")
    problem = error.problem or "not valid YAML"
    # An unclosed quote or bracket is noticed far from where it opens.
    is_unclosed = error.context_mark and re.search("quoted|flow|simple key", error.context or "")
    mark = error.context_mark if is_unclosed else error.problem_mark
    number = min(mark.line if mark else 0, len(lines) - 1)
    line = lines[number]
    if "\t" in line:
        advice = "YAML does not allow a tab here. Indent with spaces."
    elif line.startswith("```"):
        advice = "this is a Markdown fence. Remove it, and the one at the end."
    elif "single document" in (error.context or ""):
        advice = "a second document starts here. Remove this '---' line."
    elif problem == _TOO_DEEP:
        advice = f"{problem}."
    else:
        advice = f"{problem}. Check the indentation, the colon, and that quotes and brackets are closed."
    return ConfigError(f"{name}, line {number + 1} ({line.strip()[:40]!r}): {advice}")


def parse_yaml(text: str, name: str, skip_objects: bool = False) -> Document:
    # Text pasted from a web page brings no-break and zero-width spaces with it.
    text = re.sub(r"\r\n?", "\n", text).replace("\xa0", " ").rstrip("\x1a\0")
    text = re.sub("[\ufeff\u200b]", "", text)
    text = text.replace("\t", " ") if _is_json(text) else re.sub(r"[ \t]+$", "", text, flags=re.MULTILINE)
    try:
        loader = _Loader(text, name, skip_objects)
        node = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None
    except yaml.YAMLError:
        raise ConfigError(f"{name} is not a text file: it holds control characters. Save it as UTF-8 YAML.") from None
    loader.document.data = None if node is None else loader.read(node, ())
    return loader.document


@functools.lru_cache(maxsize=16)
def _parsed(raw: bytes, name: str, skip_objects: bool) -> Document:
    """A sweep reads the same file for each of its runs."""
    return parse_yaml(_decode(raw), name, skip_objects)


def read_yaml(path: Path, *, skip_objects: bool = False) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES // 1024} kB, the limit for a config. Split it.")
    document = _parsed(raw, str(path), skip_objects)
    return Document(document.name, copy.deepcopy(document.data), dict(document.lines))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        flat = not any(isinstance(item, dict | list) or len(str(item)) > 20 for item in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=flat)

    def represent_str(self, data: str) -> Any:
        # Quote what the reader above would take for a number or for null.
        return self.represent_scalar(_TAG + "str", data, style="'" if _NUMBER.match(data) or data == "None" else None)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)


def dump_yaml(data: Any) -> str:
    """Plain YAML, with no tags or aliases."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
