"""Codecs for the parameters, labels and categories that JSON cannot represent."""

import operator
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from treefast.persistence.allocation_limit import is_count, require, require_equal

MT19937_STATE_SIZE = 624
PANDAS_LABELS = {"Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType"}
LABEL_TYPES = (
    *(type(None), int, float, str, bytes, date, time, timedelta),
    *(Decimal, Fraction, UUID, np.generic),
)


class ValueCodec(NamedTuple):
    """`write` returns a value's fields, and `read` takes them as keyword arguments."""

    write: Callable[[Any], dict[str, Any]]
    read: Callable[..., Any]


def require_labels(values: Iterable[Any]) -> None:
    """Reject any value that cannot be a column label or a class label."""
    for value in values:
        if isinstance(value, tuple | frozenset):
            require_labels(value)
        elif not (isinstance(value, LABEL_TYPES) or type(value).__name__ in PANDAS_LABELS):
            raise ValueError(f"a label cannot be a {type(value).__name__}")


def _import_pandas() -> Any:
    return import_module("pandas")


def _make_writer(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {name: getattr(value, name) for name in names}


def _make_text_codec(write: Callable[[Any], str], read: Callable[[str], Any]) -> ValueCodec:
    return ValueCodec(lambda value: {"text": write(value)}, lambda text: read(str.__str__(text)))


def _make_items_codec(
    read: Callable[[Any], Any], write: Callable[[Any], list] = list
) -> ValueCodec:
    return ValueCodec(lambda value: {"items": write(value)}, lambda items: read(list.copy(items)))


def _get_time_zone(value: datetime | time) -> tzinfo | None:
    """A time zone of another library, or one without a name, is stored as its UTC offset."""
    if type(value.tzinfo) is ZoneInfo and value.tzinfo.key:
        return value.tzinfo
    offset = value.utcoffset()
    return None if offset is None else timezone(offset)


def _make_time_codec(cls: Any) -> ValueCodec:
    return ValueCodec(
        lambda value: {
            "text": value.replace(tzinfo=None).isoformat(),
            "zone": _get_time_zone(value),
            "fold": value.fold,
        },
        lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _read_timestamp(instant: np.datetime64, zone: tzinfo | None) -> Any:
    is_valid = type(instant) is np.datetime64 and isinstance(zone, tzinfo | None)
    require(is_valid, "Timestamp needs a datetime64 instant, and a tzinfo or None as its zone")
    naive = _import_pandas().Timestamp(instant)
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(zone)


def _read_duration(span: np.timedelta64) -> Any:
    require(type(span) is np.timedelta64, "Timedelta.span must be a timedelta64")
    return _import_pandas().Timedelta(span)


def _read_index(items: list[Any], names: list[Any]) -> Any:
    require_labels([*items, *names])
    if len(names) > 1:
        return _import_pandas().MultiIndex.from_tuples(items, names=names)
    return _import_pandas().Index(items, name=names[0], tupleize_cols=False)


def _read_labeled(cls: Any, values: np.ndarray, name: Any = None, **axes: Any) -> Any:
    require(
        all(isinstance(axis, _import_pandas().Index) for axis in axes.values()),
        "axes must be Indexes",
    )
    require_equal("values.shape", values.shape, tuple(map(len, axes.values())))
    named = {} if name is None else {"name": name}
    return cls(values, dtype=values.dtype, copy=False, **axes, **named)


def _write_random_state(random: np.random.RandomState) -> dict[str, Any]:
    state: Any = random.get_state(legacy=False)
    require(state["bit_generator"] == "MT19937", "a RandomState must use MT19937")
    normal = state["gauss"] if state["has_gauss"] else None
    return {"key": state["state"]["key"], "position": state["state"]["pos"], "normal": normal}


def _read_random_state(key: np.ndarray, position: int, normal: float | None) -> Any:
    # NumPy would read past the key, and a key of zeros makes its rejection sampling loop forever.
    is_valid = key.dtype == np.uint32 and key.shape == (MT19937_STATE_SIZE,) and key[1:].any()
    require(is_valid and is_count(position, 0, MT19937_STATE_SIZE), "RandomState is invalid")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", key, position, int(normal is not None), normal or 0.0))
    return random


def _read_scalar(array: np.ndarray) -> np.generic:
    require(
        array.shape == () and array.dtype.kind not in "OT", "a scalar needs a 0-D, non-object array"
    )
    return array.flat[0]


VALUE_CODECS = {
    "int": _make_text_codec(hex, lambda text: int(text, 16)),
    "float": _make_text_codec(repr, float),
    "bytes": _make_text_codec(bytes.hex, bytes.fromhex),
    "Decimal": _make_text_codec(str, Decimal),
    "UUID": _make_text_codec(str, UUID),
    "date": _make_text_codec(date.isoformat, date.fromisoformat),
    "datetime": _make_time_codec(datetime),
    "time": _make_time_codec(time),
    "timedelta": ValueCodec(_make_writer("days", "seconds", "microseconds"), timedelta),
    "timezone": ValueCodec(lambda zone: {"offset": zone.utcoffset(None)}, timezone),
    "ZoneInfo": _make_text_codec(lambda zone: zone.key, ZoneInfo),
    "Fraction": ValueCodec(
        _make_writer("numerator", "denominator"),
        lambda numerator, denominator: Fraction(numerator, operator.index(denominator)),
    ),
    "range": ValueCodec(
        _make_writer("start", "stop", "step"), lambda start, stop, step: range(start, stop, step)
    ),
    "tuple": _make_items_codec(tuple),
    "set": _make_items_codec(set),
    "frozenset": _make_items_codec(frozenset),
    "dict": _make_items_codec(dict, lambda mapping: list(map(list, mapping.items()))),
    "scalar": ValueCodec(lambda scalar: {"array": np.asarray(scalar)}, _read_scalar),
    "RandomState": ValueCodec(_write_random_state, _read_random_state),
    "NAType": ValueCodec(_make_writer(), lambda: _import_pandas().NA),
    "NaTType": ValueCodec(_make_writer(), lambda: _import_pandas().NaT),
    "Timestamp": ValueCodec(
        lambda value: {"instant": value.asm8, "zone": _get_time_zone(value)}, _read_timestamp
    ),
    "Timedelta": ValueCodec(lambda span: {"span": span.asm8}, _read_duration),
    "Period": ValueCodec(
        _make_writer("ordinal", "freqstr"),
        lambda ordinal, freqstr: _import_pandas().Period(
            ordinal=operator.index(ordinal), freq=freqstr
        ),
    ),
    "Interval": ValueCodec(
        _make_writer("left", "right", "closed"), lambda **ends: _import_pandas().Interval(**ends)
    ),
    "Index": ValueCodec(
        lambda index: {"items": index.tolist(), "names": list(index.names)}, _read_index
    ),
    "Series": ValueCodec(
        lambda series: {"values": series.to_numpy(), "index": series.index, "name": series.name},
        lambda values, index, name: _read_labeled(
            _import_pandas().Series, values, name, index=index
        ),
    ),
    "DataFrame": ValueCodec(
        lambda frame: {"values": frame.to_numpy(), "index": frame.index, "columns": frame.columns},
        lambda values, index, columns: _read_labeled(
            _import_pandas().DataFrame, values, index=index, columns=columns
        ),
    ),
}
NAME_BY_TYPE: dict[type, str] = {
    **{cls: cls.__name__ for cls in (int, float, bytes, Decimal, UUID, Fraction, range)},
    **{cls: cls.__name__ for cls in (date, datetime, time, timedelta, timezone, ZoneInfo)},
    **{cls: cls.__name__ for cls in (tuple, set, frozenset, np.random.RandomState)},
    **dict.fromkeys([dict, OrderedDict, Counter], "dict"),
}


def get_value_codec_name(value: Any) -> str | None:
    """Return the name of a value's codec. A subclass has none, since it would not round-trip."""
    cls = type(value)
    library = cls.__module__.partition(".")[0]
    if library == "numpy" and isinstance(value, np.generic) and not isinstance(value, np.void):
        return "scalar"
    if library == "pandas" and isinstance(value, _import_pandas().Index):
        return "Index"
    if library == "pandas" and cls.__name__ in VALUE_CODECS:
        return cls.__name__
    return NAME_BY_TYPE.get(cls)
