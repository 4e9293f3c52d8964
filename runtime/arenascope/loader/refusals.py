"""Gathers everything in a model that cannot be run, to report it at once."""

from collections import defaultdict

from arenascope.errors import ModelError

_NAMES_SHOWN = 5
_REASONS_SHOWN = 100


class Refusals:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def add(self, reason: str, name: str, noun: str = "node") -> None:
        """Records that `reason` holds for the node, input, output or weight `name`."""
        self._places[reason.rstrip("."), noun][name] = None

    def raise_if_any(self, model_name: str) -> None:
        if not self._places:
            return
        lines = [f"{model_name} uses what Arenascope does not support:"]
        for (reason, noun), places in list(self._places.items())[:_REASONS_SHOWN]:
            names = ", ".join(list(places)[:_NAMES_SHOWN])
            if len(places) > _NAMES_SHOWN:
                names += f" and {len(places) - _NAMES_SHOWN:,} more"
            lines.append(f"- {reason} ({noun}{'s' * (len(places) > 1)} {names})")
        if len(self._places) > _REASONS_SHOWN:
            lines.append(f"- and {len(self._places) - _REASONS_SHOWN:,} more")
        lines.append(
            "Export the model without these, or replace them with standard ONNX operators and types."
        )
        raise ModelError("\n".join(lines))
