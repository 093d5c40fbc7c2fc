"""Flags and configuration files. What k3s would skip or coerce is an error here, so that mistakes fail a test."""

import os
import re
from pathlib import Path

import yaml

import archive
from process import Fatal

FLAGS = yaml.safe_load(archive.read("flags.yaml"))
TYPES = {name: kind for kind, names in FLAGS["types"].items() for name in names}
BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def read(arguments):
    given = list(command_line(arguments))
    named = os.environ.get("K3S_CONFIG_FILE") or dict(given).get("config")
    values = {name: os.environ[key] for key, name in FLAGS["environment"].items() if os.environ.get(key)}
    for path in config_files(named):
        for key, value in load(path).items():
            name = defined(str(key).removesuffix("+"), f"unknown key {key} in {path}")
            put(values, name, value, append=key.endswith("+"))
    for name, value in given:
        put(values, name, value, append=True)
    return values


def defined(name, complaint):
    name = FLAGS["aliases"].get(name, name)
    if name not in TYPES:
        raise Fatal(complaint)
    return name


def command_line(arguments):
    remaining = iter(arguments)
    for argument in remaining:
        if not (match := re.fullmatch(r"--?([^=]+)(?:=(.*))?", argument, re.DOTALL)):
            raise Fatal(f"unexpected argument {argument}")
        name, text = defined(match[1], f"flag provided but not defined: -{match[1]}"), match[2]
        if TYPES[name] == "bool":
            yield name, text is None or BOOLEANS.get(text, text)
        elif text is None and (text := next(remaining, None)) is None:
            raise Fatal(f"flag needs an argument: -{name}")
        else:
            yield name, int(text) if TYPES[name] == "int" and text.isdecimal() else text


def config_files(named):
    main = Path(named or "/etc/rancher/k3s/config.yaml")
    drop_ins = sorted(path for path in Path(f"{main}.d").glob("*") if path.suffix.lower() in (".yaml", ".yml"))
    found = [path for path in (main, *drop_ins) if path.is_file()]
    if named and not found:
        raise Fatal(f"no configuration at {main}")
    return found


def load(path):
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise Fatal(f"{path}: {error}") from error
    if not isinstance(content, dict):
        raise Fatal(f"{path} is not a mapping")
    return content


def put(values, name, value, append):
    kind = TYPES[name]
    items = value if kind == "list" and isinstance(value, list) else [value]
    if not all(fits(kind, item) for item in items):
        raise Fatal(f"invalid value {value!r} for {name}: expected {kind}")
    if name in FLAGS["split"]:
        items = [part.strip() for item in items for part in item.split(",")]
    choices = FLAGS["choices"].get(name)
    for item in items:
        if choices and item not in choices:
            raise Fatal(f"invalid {name} {item}: expected one of {', '.join(choices)}")
    if kind == "list":
        value = values.get(name, []) + items if append else items
    values[name] = value


def fits(kind, value):
    if type(value) is not {"bool": bool, "int": int}.get(kind, str):
        return False
    return kind != "duration" or re.fullmatch(r"0|([\d.]+(ns|us|ms|s|m|h))+", value)
