"""Gathers everything in a model that cannot be run, to report it at once."""

from collections import defaultdict

_NAMES_SHOWN = 5
_REASONS_SHOWN = 100
_ADVICE = "Export the model without these, or replace them with standard ONNX operators and types."


class Refusals:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def add(self, reason: str, name: str, noun: str = "node") -> None:
        """Records that `reason` holds for the node, input, output or weight `name`."""
        self._places[reason.rstrip("."), noun][name] = None

    def __bool__(self) -> bool:
        return bool(self._places)

    def nodes(self) -> set[str]:
        return {name for (_, noun), names in self._places.items() if noun == "node" for name in names}

    def message(self, model_name: str, advice: str | None = None) -> str:
        lines = [f"{model_name} uses what Arenascope does not support:"]
        for (reason, noun), places in list(self._places.items())[:_REASONS_SHOWN]:
            names = ", ".join(list(places)[:_NAMES_SHOWN])
            if len(places) > _NAMES_SHOWN:
                names += f" and {len(places) - _NAMES_SHOWN:,} more"
            lines.append(f"- {reason} ({noun}{'s' * (len(places) > 1)} {names})")
        if len(self._places) > _REASONS_SHOWN:
            lines.append(f"- and {len(self._places) - _REASONS_SHOWN:,} more")
        return "\n".join([*lines, advice or _ADVICE])
