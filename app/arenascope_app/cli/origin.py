"""Whose a figure is and how it is known, as JSON."""

from typing import Any

from arenascope_app.analysis.needs import Origin


def origin_json(origin: Origin) -> dict[str, Any]:
    target = origin.target
    answer: dict[str, Any] = {"runtime": target.runtime, "basis": origin.basis}
    if target.provider is None:
        answer["make_fit"] = target.make_fit
    else:
        answer |= {
            "runtime_version": origin.version or None,
            "provider": target.provider,
            "settings": dict(target.options),
            "estimate": origin.is_estimate,
            "error": origin.scope and origin.scope.error,
        }
    return answer
