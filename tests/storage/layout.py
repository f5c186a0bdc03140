"""Which fields each class stores and in what form, as seen in some models."""

from collections import defaultdict

from soop.runtime.arrays import Array
from soop.storage.blocks import dtype_name
from soop.storage.classes import declared_fields, named_class, parameter_names
from soop.storage.encoding import Encoder


def layout_of(models):
    """By class and field, the forms that turn up, such as "None | f8[2]" for a table of floats or nothing."""
    encoder, seen = Encoder(), defaultdict(lambda: defaultdict(set))
    for model in models:
        encoder.encode(model, "model")
    for record in encoder.records:
        kind, forms = named_class(record["class"]), seen[record["class"]]
        for field, value in record["fields"].items():
            if hasattr(kind, "fit") and field in parameter_names(kind):
                form = "parameter"
            elif declared_fields(kind).get(field) == Array:  # its dtype follows the data
                form = "array"
            else:
                form = _form(value, encoder)
            forms[field].add(form)
    return {name: {field: _either(forms) for field, forms in sorted(seen[name].items())} for name in sorted(seen)}


def _either(forms):
    return " | ".join(sorted(set(forms)))


def _form(value, encoder):
    if isinstance(value, list):
        return f"[{_either(_form(item, encoder) for item in value)}]"
    if not isinstance(value, dict):
        return "None" if value is None else type(value).__name__
    ((tag, content),) = value.items()
    if tag == "array":
        array = encoder.arrays[content]
        return f"{'text' if array.dtype.kind == 'U' else dtype_name(array.dtype)}[{array.ndim}]"
    if tag == "record":
        name = encoder.records[content]["class"]
        return "estimator" if hasattr(named_class(name), "fit") else name
    return tag + _form(content, encoder) if tag == "tuple" else tag


def differences(kept, now):
    """A line for each."""
    lines = [f"{name} is new" for name in now.keys() - kept.keys()]
    lines += [f"{name} is no longer stored" for name in kept.keys() - now.keys()]
    for name in kept.keys() & now.keys():
        for field in kept[name].keys() | now[name].keys():
            before, after = kept[name].get(field, "absent"), now[name].get(field, "absent")
            lines += [f"{name}.{field} was {before} and is now {after}"] * (before != after)
    return sorted(lines)
