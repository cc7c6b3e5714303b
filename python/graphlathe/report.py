"""What an optimization did. docs/command-line.md describes the JSON behind it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Change(Generic[T]):
    before: T
    after: T


@dataclass(frozen=True)
class Verification:
    status: Literal["passed", "not-checked", "off"]
    detail: str


@dataclass(frozen=True)
class Remark:
    """One rewrite, applied or declined."""

    rewrite: str  # As "pass/rewrite".
    op: str
    place: str
    applied: bool
    why: str | None
    detail: str | None
    predicted_ms: Change[float] | None

    @staticmethod
    def from_json(data: dict[str, Any]) -> Remark:
        return Remark(
            rewrite=f"{data['pass']}/{data['rewrite']}",
            op=data["op"],
            place=data["place"],
            applied=data["applied"],
            why=data.get("why"),
            detail=data.get("detail"),
            predicted_ms=Change(**data["predicted_ms"]) if "predicted_ms" in data else None,
        )


@dataclass(frozen=True)
class Report:
    """Prints as the command line's summary. `json` has every key of the report."""

    target: str
    changed: bool
    nodes: Change[int]
    bytes: Change[int]
    predicted_ms: Change[float]
    verification: Verification
    notes: list[str]
    operators: Change[dict[str, int]] = field(repr=False)
    remarks: list[Remark] = field(repr=False)
    summary: str = field(repr=False)
    json: dict[str, Any] = field(repr=False)

    @staticmethod
    def from_json(data: dict[str, Any], summary: str) -> Report:
        return Report(
            target=data["target"],
            changed=data["changed"],
            nodes=Change(**data["nodes"]),
            bytes=Change(**data["bytes"]),
            predicted_ms=Change(**data["predicted_ms"]),
            verification=Verification(**data["verification"]),
            notes=data["notes"],
            operators=Change(**data["operators"]),
            remarks=[Remark.from_json(remark) for remark in data["remarks"]],
            summary=summary,
            json=data,
        )

    def __str__(self) -> str:
        return self.summary
