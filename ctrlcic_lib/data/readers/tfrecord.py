"""TFRecord files of `tf.train.SequenceExample`, without TensorFlow."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data import limits
from ctrlcic_lib.data.files import open_bytes, too_long

# Each message's fields, numbered from 1 as in TensorFlow's feature.proto and example.proto.
# On the wire, a map is a repeated message of a key and a value.
_MESSAGES = {
    "BytesList": ["repeated bytes value"],
    "FloatList": ["repeated float value"],
    "Int64List": ["repeated int64 value"],
    "Feature": ["optional BytesList texts", "optional FloatList floats", "optional Int64List numbers"],
    "FeatureList": ["repeated Feature feature"],
    "NamedFeature": ["optional string key", "optional Feature value"],
    "NamedList": ["optional string key", "optional FeatureList value"],
    "Features": ["repeated NamedFeature entries"],
    "FeatureLists": ["repeated NamedList entries"],
    "SequenceExample": ["optional Features context", "optional FeatureLists lists"],
}


class SequenceExample:
    """Decodes a feature only when it is asked for. One that is absent is empty."""

    def __init__(self, payload: bytes | None) -> None:
        from google.protobuf.message import DecodeError

        if payload is None:
            raise InputError("The record's checksum is wrong. Download the file again.")
        try:
            message = _message_class().FromString(payload)
        except DecodeError as error:
            raise InputError("The record is not a tf.train.SequenceExample.") from error
        self._context = {entry.key: entry.value for entry in message.context.entries}
        self._lists = {entry.key: entry.value.feature for entry in message.lists.entries}

    def value(self, name: str) -> Any:
        return next(iter(_values(self._context[name])), "") if name in self._context else ""

    def values(self, name: str, step: int) -> list[Any]:
        return _values(self._lists[name][step]) if step < self.steps(name) else []

    def steps(self, name: str) -> int:
        return len(self._lists.get(name, ()))


def _values(feature: Any) -> list[Any]:
    texts = [text.decode(errors="surrogateescape") for text in feature.texts.value]
    return texts or list(feature.numbers.value)


def payloads(path: Path) -> Iterator[bytes | None]:
    """None stands for a damaged record, so that later ones keep their numbers."""
    with open_bytes(path) as file:
        while header := file.read(12):
            if header[8:] != _checksum(header[:8]):
                raise InputError("It is damaged, or not a TFRecord file.")
            length = int.from_bytes(header[:8], "little")
            if length > limits.MAX_RECORD_SIZE:
                raise InputError(too_long())
            payload, checksum = file.read(length), file.read(4)
            if len(checksum) < 4:
                raise InputError("It is cut short. Download it again.")
            yield payload if checksum == _checksum(payload) else None


def _checksum(content: bytes) -> bytes:
    import google_crc32c

    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@cache
def _message_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="sequence_example.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (label, kind, field) in enumerate(map(str.split, fields), 1):
            typed = (
                {"type": "TYPE_MESSAGE", "type_name": kind}
                if kind in _MESSAGES
                else {"type": f"TYPE_{kind.upper()}"}
            )
            message.field.add(name=field, number=number, label=f"LABEL_{label.upper()}", **typed)
    return message_factory.GetMessages([file])["SequenceExample"]
